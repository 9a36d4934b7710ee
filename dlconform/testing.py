"""The public names for writing a check in suites/. See docs/architecture.md."""

from dlconform._backends.live import LiveTarget
from dlconform._backends.machine import driver_usage
from dlconform._backends.target import BackendTarget
from dlconform._cases.cases import Case, direction, generator
from dlconform._cases.sharding import sharded
from dlconform._cases.variants import INFERENCE, PLAIN, PREFILL, Variant
from dlconform._compare.comparison import Comparison, compare, identical, judge
from dlconform._compare.diagnosis import Suspect
from dlconform._compare.layers import exposed, judge_layers
from dlconform._compare.localize import error_of, with_layers
from dlconform._compare.oracle import OracleReference
from dlconform._compare.tolerance import Tolerance
from dlconform._model.concrete import ConcreteCase, Tensors
from dlconform._model.dtypes import UNIT_ROUNDOFF, round_to, storable, widen
from dlconform._model.mismatch import Cause, Deviation, Event, Key, Mismatch
from dlconform._model.remote import FRAMEWORK_ERRORS, Raised
from dlconform._oracle.registry import SUBJECTS
from dlconform._pytest.assertions import Nonconformance, assert_conforms, fail, note
from dlconform._pytest.checks import cases, each, needs
from dlconform._pytest.profiles import Scope
from dlconform._pytest.programs import planned_programs
from dlconform._pytest.selection import TargetPlan, case_of

__all__ = [
    "FRAMEWORK_ERRORS",
    "INFERENCE",
    "PLAIN",
    "PREFILL",
    "SUBJECTS",
    "UNIT_ROUNDOFF",
    "BackendTarget",
    "Case",
    "Cause",
    "Comparison",
    "ConcreteCase",
    "Deviation",
    "Event",
    "Key",
    "LiveTarget",
    "Mismatch",
    "Nonconformance",
    "OracleReference",
    "Raised",
    "Scope",
    "Suspect",
    "TargetPlan",
    "Tensors",
    "Tolerance",
    "Variant",
    "assert_conforms",
    "case_of",
    "cases",
    "compare",
    "direction",
    "driver_usage",
    "each",
    "error_of",
    "exposed",
    "fail",
    "generator",
    "identical",
    "judge",
    "judge_layers",
    "needs",
    "note",
    "planned_programs",
    "round_to",
    "sharded",
    "storable",
    "widen",
    "with_layers",
]
