"""check_resume on PyTorch. tests/own_cases has the other frameworks."""

import copy
import io
import itertools
import random
import time

import numpy as np
import pytest
from own_support import failures, named, quietly

from dlconform import check_resume

torch = pytest.importorskip("torch")
nn = torch.nn
PARTS = ("model", "optimizer", "schedule", "scaler", "ema")
RANDOM = {
    "torch": (torch.get_rng_state, torch.set_rng_state),
    "numpy": (np.random.get_state, np.random.set_state),
    "random": (random.getstate, random.setstate),
}
X = torch.linspace(-1, 1, 24).view(6, 4).sin()


def build():
    model = nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Dropout(), nn.Linear(5, 1))
    optimizer = torch.optim.AdamW(model.parameters(), 0.01)
    return {
        "model": model,
        "optimizer": optimizer,
        "schedule": torch.optim.lr_scheduler.StepLR(optimizer, 1000),
        "scaler": torch.amp.GradScaler("cpu"),
        "ema": torch.optim.swa_utils.AveragedModel(model),
        "data": np.random.default_rng(0),
    }


def step(state, i):
    state["optimizer"].zero_grad()
    loss = state["model"](X * state["data"].random() + np.random.rand() * X.cos()).sub(random.random()).square().mean()
    state["scaler"].scale(loss).backward()
    state["scaler"].step(state["optimizer"])
    state["scaler"].update()
    state["schedule"].step()
    state["ema"].update_parameters(state["model"])
    return loss


def save(state):
    saved = {name: state[name].state_dict() for name in PARTS} | {name: get() for name, (get, _) in RANDOM.items()}
    return copy.deepcopy(saved | {"data": state["data"].bit_generator.state})


def loading(*forgotten):
    def load(state, saved):
        for name in (name for name in saved if name not in forgotten):
            if name in RANDOM:
                RANDOM[name][1](saved[name])
            elif name == "data":
                state[name].bit_generator.state = saved[name]
            else:
                state[name].load_state_dict(saved[name], **{"strict": False} if name == "model" else {})

    return load


def test_a_whole_checkpoint_passes_and_leaves_the_random_states():
    before = [repr(get()) for get, _ in RANDOM.values()], torch.get_rng_state()
    assert set(quietly(check_resume, build, step, save, loading())) == {"save@3", "load@3", "save@0", "load@0"}
    assert [repr(get()) for get, _ in RANDOM.values()] == before[0]
    assert torch.equal(torch.get_rng_state(), before[1])


@pytest.mark.parametrize(
    ("forgotten", "example"),
    [
        ("optimizer", "optimizer.state[model.0.weight].exp_avg"),
        ("schedule", "schedule.last_epoch"),
        ("scaler", "scaler._growth_tracker"),
        ("ema", "ema.module.0.weight"),
        ("data", "data"),
    ],
)
def test_a_lost_part_is_named_and_no_other(forgotten, example):
    lost = named(check_resume, build, step, save, loading(forgotten))
    assert example in lost
    assert all(name.startswith(forgotten) for name in lost)


@pytest.mark.parametrize("forgotten", [*RANDOM])
def test_a_lost_random_state(forgotten):
    assert set(failures(check_resume, build, step, save, loading(forgotten))) == {f"load:random:{forgotten}"}


def test_a_lost_buffer_beside_lost_random_states():
    def save_without(state):
        saved = save(state)
        del saved["model"]["1.running_var"]
        return saved

    found = failures(check_resume, build, step, save_without, loading("torch", "numpy"))
    assert set(found) == {"load:model.1.running_var", "load:random:torch", "load:random:numpy"}


def small(optimizer=torch.optim.Adam):
    model = nn.Linear(4, 2)
    return {"model": model, "optimizer": optimizer(model.parameters(), 0.1)}


def small_step(state, i, x=X):
    state["optimizer"].zero_grad()
    state["model"](x).square().mean().backward()
    state["optimizer"].step()


def to_bytes(state):
    file = io.BytesIO()
    torch.save({name: state[name].state_dict() for name in ("model", "optimizer")}, file)
    return file.getvalue()


def from_bytes(state, saved, **options):
    saved = torch.load(io.BytesIO(saved))
    state["optimizer"].load_state_dict(saved["optimizer"])
    return state["model"].load_state_dict(saved["model"], **options)


def test_a_random_state_that_has_no_effect_need_not_be_saved():
    def draws_in_vain(state, i):
        torch.rand(1)
        small_step(state, i)

    quietly(check_resume, small, draws_in_vain, to_bytes, from_bytes)


def test_a_best_state_dict_that_is_not_copied():
    def load(state, saved):
        return state["model"].load_state_dict(saved)

    arguments = lambda: small(torch.optim.SGD), small_step
    quietly(check_resume, *arguments, lambda state: copy.deepcopy(state["model"].state_dict()), load)
    found = named(check_resume, *arguments, lambda state: state["model"].state_dict(), load)
    assert found == {"saved.weight": "not-copied", "saved.bias": "not-copied"}


def test_a_save_that_steps_a_new_optimizer():
    from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict

    def reading(state):
        get_optimizer_state_dict(state["model"], state["optimizer"])
        return to_bytes(state)

    found = named(check_resume, small, small_step, reading, from_bytes)
    assert found["optimizer.state[model.weight].step"] == "save-writes"


def test_a_save_that_leaves_inference_mode_on_or_draws():
    def evaluating(state):
        state["model"][2].eval()
        return save(state)

    assert named(check_resume, build, step, evaluating, loading())["model.2.training"] == "save-writes"
    assert set(failures(check_resume, build, step, lambda state: random.random() and save(state), loading())) == {
        "save:random:random"
    }


def test_a_load_that_parts_the_optimizer_from_the_model():
    found = named(check_resume, small, small_step, to_bytes, lambda *arguments: from_bytes(*arguments, assign=True))
    assert set(found.values()) == {"parted"}


def test_a_checkpoint_in_half_precision():
    def load(state, saved):
        from_bytes(state, saved)
        state["model"].bias.data = state["model"].bias.data.half().float()

    assert set(named(check_resume, small, small_step, to_bytes, load)) == {"model.bias"}


def test_a_constant_that_build_draws_anew():
    def projecting(state, i):
        small_step(state, i, X @ state["projection"])

    arguments = lambda: small() | {"projection": torch.randn(4, 4)}, projecting, to_bytes, from_bytes
    assert named(check_resume, *arguments) == {"projection": "rebuilt"}
    with pytest.warns(UserWarning, match="projection is lost: these steps neither change nor use it"):
        check_resume(arguments[0], small_step, to_bytes, from_bytes)


def test_a_save_between_the_batches_of_one_update():
    def accumulating(state, i):
        state["model"](X + i).square().mean().backward()
        if i % 2:
            state["optimizer"].step()
            state["optimizer"].zero_grad()

    quietly(check_resume, small, accumulating, to_bytes, from_bytes, save_at=2)
    assert set(named(check_resume, small, accumulating, to_bytes, from_bytes)) == {
        "model.weight.grad",
        "model.bias.grad",
    }


def test_an_iterator_that_starts_again():
    def fed(state, i):
        small_step(state, i, X + next(state["batches"]))

    found = failures(check_resume, lambda: small() | {"batches": itertools.count()}, fed, to_bytes, from_bytes)
    assert found["load"].notes["cause"] == "hidden"


def test_clocks_logs_and_marks_of_a_load_fail_nothing():
    def logged(state, i):
        small_step(state, i)
        state["seconds"] += time.perf_counter()
        state["losses"].append(float(i))

    def load(state, saved):
        from_bytes(state, saved)
        state["resumed"] = True

    arguments = lambda: small() | {"seconds": 0.0, "losses": [], "resumed": False}, logged, to_bytes, load
    with pytest.warns(UserWarning, match="losses is lost"):
        check_resume(*arguments)
    quietly(check_resume, *arguments, ignore="losses")


@pytest.mark.parametrize("noise", [1e-6, 1.0])
def test_steps_that_do_not_repeat(noise):
    outside = np.random.default_rng(0)

    def noisy(state, i):
        small_step(state, i, X + noise * torch.from_numpy(outside.standard_normal(X.shape, np.float32)))

    def forgetting(state, saved):
        state["model"].load_state_dict(torch.load(io.BytesIO(saved))["model"])

    if noise < 1:
        quietly(check_resume, small, noisy, to_bytes, from_bytes)
    else:
        with pytest.warns(UserWarning, match="far apart"):
            check_resume(small, noisy, to_bytes, from_bytes)
    lost = named(check_resume, small, noisy, to_bytes, forgetting, save_at=3)
    assert "optimizer.state[model.bias].exp_avg" in lost
    assert all(name.startswith("optimizer") for name in lost)


def test_a_load_that_raises_fails_and_a_save_needs_no_first_step():
    def late(state):
        assert state["optimizer"].state
        return to_bytes(state)

    assert quietly(check_resume, small, small_step, late, from_bytes)["load@0"].outcome == "unsupported"
    assert (
        failures(check_resume, small, small_step, to_bytes, lambda state, saved: 1 / 0)["load@3"].diagnosis == "raised"
    )


@pytest.mark.parametrize(
    ("change", "error", "words"),
    [
        ({"build": {}}, TypeError, "build must be callable"),
        ({"build": lambda: None}, TypeError, "build must return the state"),
        ({"build": lambda: 1 / 0}, ValueError, "build raised: ZeroDivisionError"),
        ({"step": lambda state: None}, TypeError, r"step\(state, i\)"),
        ({"step": lambda state, i: None}, ValueError, "change no tensor"),
        ({"step": lambda state, i: [0][i]}, ValueError, "step 1 raised: IndexError"),
        ({"save": lambda state: 1 / 0}, ValueError, "save raised"),
        ({"steps": 1}, ValueError, "2 or more"),
        ({"save_at": 6}, ValueError, "from 0 to 5"),
        ({"save_at": "3"}, TypeError, "integers"),
        ({"ignore": "modle"}, ValueError, "matches none of: model.weight"),
    ],
)
def test_bad_arguments(change, error, words):
    with pytest.raises(error, match=words):
        check_resume(**{"build": small, "step": small_step, "save": to_bytes, "load": from_bytes} | change)


def test_a_build_that_returns_the_same_objects_is_refused():
    state = small()
    with pytest.raises(ValueError, match="new"):
        check_resume(lambda: state, small_step, to_bytes, from_bytes)
    assert not state["optimizer"].state
