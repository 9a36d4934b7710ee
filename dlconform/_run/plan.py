"""Which cases run on which targets, given the options and what was discovered."""

import functools
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from dlconform._catalog.cases import Case, cases_of
from dlconform._catalog.registry import SUBJECTS, Subject
from dlconform._errors import unknown_name
from dlconform._interface import Cost
from dlconform._remote.discovery import Discovery, registered
from dlconform._run.jobs import Check, Job, Site
from dlconform._run.options import Options, names_target
from dlconform._run.shards import Shards

_TOP_TIERS = {
    "quick": {Cost.LOW: 0, Cost.MEDIUM: 0, Cost.HIGH: 0},
    "standard": {Cost.LOW: 2, Cost.MEDIUM: 1, Cost.HIGH: 0},
    "full": {Cost.LOW: 4, Cost.MEDIUM: 3, Cost.HIGH: 2},
}
# A device's plain mode has kernels that no other target reaches, so it gets more.
_PLAIN_TOP_TIERS = {
    "quick": _TOP_TIERS["quick"],
    "standard": {Cost.LOW: 3, Cost.MEDIUM: 1, Cost.HIGH: 1},
    "full": {Cost.LOW: 4, Cost.MEDIUM: 4, Cost.HIGH: 3},
}
_FIRST_SAMPLES_VARIANTS = 3


def backends_to_discover(options: Options) -> list[str]:
    """Those that the filters leave. Loading a framework takes seconds."""
    names = list(options.backends or registered())
    prefixes = {pattern.partition("/")[0].casefold() for pattern in options.targets}
    narrowed = prefixes and prefixes <= {name.casefold() for name in names}
    return [name for name in names if name.casefold() in prefixes] if narrowed else names


class Plan:
    def __init__(self, options: Options, backends: Sequence[Discovery]) -> None:
        self.options = options
        self.profile = options.profile
        self.backends = backends
        self.every_site = [site for backend in backends for site in _sites_of(backend)]
        self.sites = self._choose_sites()

    def catalog(self, site: Site) -> list[Case]:
        """The cases of operators and chains that the profile gives to a site."""
        cost = site.target.cost
        top = (_PLAIN_TOP_TIERS if site.is_plain else _TOP_TIERS)[self.profile][cost]
        # Compiling is what a batched target pays for, and new values need none.
        reach = max(top, _FIRST_SAMPLES_VARIANTS) if site.target.batched and top else top
        if cost is Cost.HIGH and site.repeats_kernels:
            top = reach = min(top, 1)
        return [case for case in self._cases if case.tier <= (reach if _only_new_values(case) else top)]

    @functools.cache  # noqa: B019 (a plan lives as long as its process)
    def case(self, name: str, dtype: str = "float32", sample: int = 0) -> Case:
        """A case by its subject's name. Checks that get the same object share the oracle's work."""
        return Case(SUBJECTS[name], SUBJECTS[name].samples[sample], dtype)

    def jobs(self, check: Check) -> Iterator[tuple[str, Job]]:
        """The check's jobs that the filters and the shard leave, with their ids."""
        options = self.options
        for job in check.jobs(self) if check.suite in (options.suites or [check.suite]) else ():
            if not self._allows(job.case):
                continue
            name = check.id_of(job)
            if options.cases and not any(name == each or fnmatchcase(name, each) for each in options.cases):
                continue
            if options.shard and self._shards.of(name, job.case) != options.shard[0]:
                continue
            if job.site.baseline is None or not check.lacks(job):
                yield name, job

    def dealt_elsewhere(self) -> bool:
        """Whether other shards have cases of the catalog that can run."""
        return any(self._allows(case) and not site.lacks(case) for site in self.sites for case in self.catalog(site))

    def rank(self, job: Job) -> tuple[str, int, str]:
        """Backend by backend, so that few processes live at once; then by case, whose oracle the targets share."""
        return job.site.backend.name, self._positions.get(job.case, len(self._positions)), job.case.id

    def _choose_sites(self) -> list[Site]:
        sites, options = self.every_site, self.options
        unavailable = [backend.name for backend in self.backends if backend.unavailable]
        for pattern in options.targets:
            known = any(names_target(pattern, site.name) for site in sites)
            if sites and not known and pattern.partition("/")[0].casefold() not in unavailable:
                raise unknown_name("target", pattern, [site.name for site in sites])
        if options.targets:
            return [site for site in sites if any(names_target(pattern, site.name) for pattern in options.targets)]
        if self.profile != "quick":
            return sites
        chosen = [site for site in sites if site.is_plain]
        for pattern in options.required:
            if not any(names_target(pattern, site.name) for site in chosen):
                chosen += [site for site in sites if names_target(pattern, site.name)][:1]
        return chosen

    def _allows(self, case: Case) -> bool:
        return self._selects(case) and case.dtype in (self.options.dtypes or [case.dtype])

    def _selects(self, case: Case) -> bool:
        ops = self.options.ops
        return not ops or case.subject.name in ops or any(op in ops for op in case.blueprint.graph.ops)

    @functools.cached_property
    def _cases(self) -> list[Case]:
        def wanted(subject: Subject) -> bool:
            return subject.kind != "model" and any(self._selects(Case(subject, base)) for base in subject.samples)

        top = _PLAIN_TOP_TIERS[self.profile][Cost.LOW]
        return [case for subject in SUBJECTS.values() if wanted(subject) for case in cases_of(subject, top)]

    @functools.cached_property
    def _positions(self) -> dict[Case, int]:
        return {case: position for position, case in enumerate(self._cases)}

    @functools.cached_property
    def _shards(self) -> Shards:
        return Shards(self._cases, self.options.shard[1] if self.options.shard else 1, _TOP_TIERS[self.profile])


def _only_new_values(case: Case) -> bool:
    return bool(case.variant.name) and case.variant.keeps_program


def _sites_of(backend: Discovery) -> list[Site]:
    plain = [Site(backend, target) for target in backend.targets[:1]]
    return plain + [Site(backend, target, plain[0]) for target in backend.targets[1:]]
