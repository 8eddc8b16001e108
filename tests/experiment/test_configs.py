import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedcsi import api
from fedcsi.config import RunConfig
from fedcsi.experiment.configs import load_config, parse_overrides, shipped_configs
from fedcsi.experiment.names import checked_run
from fedcsi.experiment.plan import make_plan
from fedcsi.validation import validate

TEXT = "name: é\nlocal:\n  lr: 1e-3  # a comment\nseeds: [1, 2]\n"


def config(*words):
    return validate(RunConfig, load_config({}, parse_overrides(words)))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_config_reads_alike_however_it_was_saved(tmp_path, encoding, newline):
    (tmp_path / "c.yaml").write_text(TEXT, encoding=encoding, newline=newline)
    assert load_config(tmp_path / "c.yaml") == {"name": "é", "local": {"lr": 1e-3}, "seeds": [1, 2]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no"),
        (b"- a list", "holds no"),
        (b"ues: 1\nues: 2\n", "line 2.*duplicate key"),
        (b"local:\n\tlr: 1\n", "line 2"),
        (b"name: \x01\n", "not valid YAML"),
        (b"name: !!python/object/apply:os.getcwd []", "not valid YAML"),
        (b"#" * 2**21, "larger than"),
    ],
    ids=range(7),
)
def test_a_bad_config_file_says_why(tmp_path, content, message):
    (tmp_path / "c.yaml").write_bytes(content)
    with pytest.raises(api.InputError, match=message):
        load_config(tmp_path / "c.yaml")


@given(
    st.text("abs.=[]{},:-0 1'", max_size=14), st.sampled_from(["", "seeds=", "data.", "groups="])
)
def test_any_override_gives_a_config_or_one_line(text, start):
    try:
        assert config(start + text).ues == 8
    except api.InputError as error:
        assert "\n" not in str(error)


def test_lists_may_be_typed_with_or_without_brackets():
    assert config("seeds=0,1").seeds == config("seeds=[0, 1]").seeds == [0, 1]
    assert config("seeds=3").seeds == [3]
    assert [arm.method for arm in config("methods=dt,da-h").methods] == ["dt", "da-h"]


def test_a_file_may_use_dotted_keys_and_empty_sections():
    values = load_config(
        {"federation.rounds": 3, "local": None, "da": None}, {"da.confidence": 0.5}
    )
    read = validate(RunConfig, values)
    assert (read.federation.rounds, read.local, read.da.confidence) == (3, config().local, 0.5)


def test_a_source_in_short_form_takes_further_keys():
    assert config("data=cdl", "data.settings.taps=8").data[0].scenario == "cdl"
    assert config("data=cdl", "data.file=a.h5", "data.test_file=b.h5").data[0].file == "a.h5"


def test_a_model_that_cannot_adapt_runs_once_by_default():
    assert [job.label for job in make_plan(config("model=topk")).jobs] == ["topk"]


def test_groups_inherit_from_the_top_level():
    fleet = config("bits=256", "ues=2", "groups=[{data: cdl}, {ues: 5}]", "groups.1.bits=512").fleet
    assert [(group.ues, group.bits) for group in fleet] == [(2, 256), (5, 512)]
    assert [group.data[0].scenario for group in fleet] == ["cdl", "cost2100-indoor"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["federation.round=3"], "did you mean 'federation.rounds'"),
        (["rounds=3"], "did you mean 'federation.rounds'"),
        (["method=dt"], "did you mean 'methods'"),
        (["methods=[{modle: atc}]"], "did you mean 'methods.0.model'"),
        (["methods=dah"], "did you mean 'da-h'"),
        (["methods=dt,dt"], "listed twice"),
        (["model=topk", "methods=dt"], "cannot adapt topk"),
        (["model=hybridcvlnet16"], "did you mean 'hybridcvlnet-16'"),
        (["data=indoor"], "unknown scenario"),
        (["data=missing.h5"], "missing.h5"),
        (["data.scenario=cdl", "data.settings.antenna=8"], "did you mean 'antennas'"),
        (["data.scenario=cdl", "data.settings.antennas=8"], "32 x 8"),
        (["federation.aggregator=fedavgg"], "did you mean 'fedavg'"),
        (["shards=env"], "environment"),
        (["methods=[{method: dt, set: {ues: 2}}]"], "not 'ues'"),
        (["local.lr=.nan"], "local.lr"),
        (["ues=0"], "ues"),
        (["bits=100"], "too few"),
        (["ues=50000", "samples=50000"], "GiB of memory"),
        (["data=cost2100-indoor", "data.settings={track_length: 9, speed_mps: 1}"], "too alike"),
        (["seeds=1,1"], "must differ"),
    ],
)
def test_a_mistake_is_named_before_any_work(tmp_path, words, message):
    with pytest.raises(api.InputError, match=message):
        api.run({}, parse_overrides(words), out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_an_arm_changes_only_the_keys_that_it_sets():
    arms = "methods=[dt, {method: dt, label: slow, set: {local: {lr: 1e-4}}}]"
    first, second = make_plan(config(arms, "local.epochs=7")).jobs
    assert second.config.local == first.config.local.model_copy(update={"lr": 1e-4})
    assert (first.label, second.label, second.config.local.epochs) == ("dt", "slow", 7)


@pytest.mark.parametrize(
    "name", [n for n in shipped_configs() if not {"trainer", "sweep"} & load_config(n).keys()]
)
def test_every_shipped_experiment_is_valid(name):
    assert make_plan(checked_run(load_config(name))).jobs
