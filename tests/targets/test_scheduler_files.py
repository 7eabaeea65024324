"""`qhil init --from`, on files that the schedulers wrote. `test_stacks.py` holds the drafts to what they play."""

import json
import random
from pathlib import Path

import pytest
import yaml

import qhil as api

FILES = Path(__file__).with_name("scheduler_files")


def lab_files():
    return (json.loads((FILES / name).read_text()) for name in ("typed_hardware.json", "scheduler_device.json"))


@pytest.fixture
def draft(qhil):
    """This drafts `lab` from documents, and gives what was printed and the bench."""

    def run(*documents):
        options = []
        for number, document in enumerate(documents):
            Path(f"{number}.json").write_text(json.dumps(document, indent="\t"))
            options += ["--from", f"{number}.json"]
        finished = qhil("init", "lab", *options)
        assert finished.code == 0, finished.err
        return finished.err, yaml.safe_load(Path("lab/bench.yaml").read_text())

    return run


def states(*steps):
    """Give the share of ones of each qubit, after these steps."""
    reads = [{"measure": {"use": f"{qubit}.measurement", "as": qubit + "_state"}} for qubit in ("q0", "q1")]
    sequence = [{"wait": "q0.reset"}, *steps, {"parallel": reads}]
    data = api.run(api.Experiment(bench="lab/bench.yaml", shots=400, sequence=sequence), seed=1).dataset
    return [data[f"{qubit}_state"].item() for qubit in ("q0", "q1")]


def test_the_files_of_both_schedulers_give_one_draft_that_runs(qhil):
    sources = {
        "a": ("quantify_device.json", "quantify_hardware.json"),
        "b": ("scheduler_both.json",),
        "c": ("typed_hardware.json", "scheduler_device.json"),
    }
    drafts = []
    for folder, names in sources.items():
        finished = qhil("init", folder, *(part for name in names for part in ("--from", FILES / name)))
        (left_out,) = [line for line in finished.err.splitlines() if line.startswith("  ")]
        assert finished.code == 0 and left_out.endswith("hardware_options.distortion_corrections")
        drafts.append([yaml.safe_load(Path(folder, f"{kind}.yaml").read_text()) for kind in ("bench", "calibration")])
    assert drafts[0] == drafts[1] == drafts[2]
    bench, calibration = drafts[0]
    assert bench["channels"]["q0.drive"] == {
        "output": "cluster0.4.out0",
        "lo": "5.0434 GHz",
        "attenuation": "4 dB",
        "settings": {
            "mixer_corr_gain_ratio": 0.9871,
            "mixer_corr_phase_offset_degree": -3.2,
            "out0_offset_path0": 4.2,
            "out0_offset_path1": -11.3,
        },
    }
    pulse = {"channel": "q1.flux", "duration": "40 ns", "amplitude": 0.21}
    assert calibration["q1_q0"] == {"pulse": pulse, "rz0": "-44 deg", "rz1": "12 deg"}
    assert qhil("run", "a/experiment.yaml", "--runner", "dummy").code == 0


@pytest.mark.parametrize("seed", range(6))
def test_the_simulated_qubits_fit_any_calibration(draft, qhil, seed):
    (hardware, device), pick = lab_files(), random.Random(seed)
    for element in device["elements"].values():
        element["rxy"] |= {"amp180": pick.choice([-1, 1]) * pick.uniform(0.05, 0.9), "beta": 0}
        element["rxy"]["duration"] = pick.choice([20e-9, 48e-9])
        element["measure"] |= {
            "acq_rotation": pick.uniform(1, 359),
            "acq_threshold": pick.choice([-1, 0, 1]) * 10 ** pick.uniform(-4, -2),
            "acq_delay": pick.choice([0, 100, 148, 301]) * 1e-9,
            "pulse_duration": pick.choice([8e-7, 1.2e-6]),
        }
    if seed % 2:  # A QRM behind an external mixer takes the QRM-RF's place, with its input left unsaid.
        described, options = hardware["hardware_description"], hardware["hardware_options"]
        described["cluster0"]["modules"]["6"]["instrument_type"] = "QRM"
        described |= {"mixer": {"instrument_type": "IQMixer"}, "lo": {"instrument_type": "LocalOscillator"}}
        options |= {"input_att": None, "input_gain": {"q0:res-q0.ro": {"gain_I": 6, "gain_Q": 6}}}
        mixed = [["cluster0.module6.complex_output_0", "mixer.if"], ["lo.output", "mixer.lo"]]
        hardware["connectivity"]["graph"][2:4] = [*mixed, ["mixer.rf", ["q0:res", "q1:res"]]]
    draft(hardware, device)
    assert states({"pulse": "q0.x180"}) == pytest.approx([1, 0], abs=0.08)
    assert states({"pulse": "q1.x90"}, {"pulse": "q1.x90"}) == pytest.approx([0, 1], abs=0.08)
    assert qhil("run", "lab/experiment.yaml", "--seed", 1).code == 0


def test_qubits_on_one_port_each_keep_their_delay(draft):
    hardware, device = json.loads(json.dumps(list(lab_files())).replace("q1:res", "q0:res"))
    device["elements"]["q0"]["measure"]["acq_delay"] = 5e-7
    _, bench = draft(hardware, device)
    calibration = yaml.safe_load(Path("lab/calibration.yaml").read_text())
    assert bench["channels"]["q0.readout"]["time_of_flight"] == "148 ns"
    assert [calibration[qubit]["measurement"]["window"].get("delay") for qubit in ("q0", "q1")] == ["352 ns", None]
    for qubit in ("q0", "q1"):
        reads = [{"measure": {"use": f"{qubit}.measurement", "as": name}} for name in ("before", "after")]
        sequence = [{"wait": "q0.reset"}, reads[0], {"pulse": f"{qubit}.x180"}, reads[1]]
        data = api.run(api.Experiment(bench="lab/bench.yaml", shots=400, sequence=sequence), seed=1).dataset
        assert [data["before"].item(), data["after"].item()] == pytest.approx([0, 1], abs=0.1)


def test_whatever_is_not_carried_over_is_listed_with_its_line(draft, qhil):
    hardware, device = lab_files()
    modules, options = hardware["hardware_description"]["cluster0"]["modules"], hardware["hardware_options"]
    modules["10"] = {"instrument_type": "QTM"}
    modules["4"]["complex_output_1"] = {"downconverter_freq": 9e9}
    options["output_att"]["q1:res-q1.ro"] = 30
    options["an_option_of_next_year"] = {"q0:mw-q0.01": 1}
    options["mixer_corrections"]["q0:mw-q0.01"]["auto_lo_cal"] = "on_lo_freq_change"
    device["elements"]["q0"]["measure"] |= {"acq_weight_type": "Numerical", "reset_clock_phase": False}
    del device["edges"]["q1_q0"]["cz"]["square_amp"]
    device["elements"]["spin"] = {"element_type": "BasicSpinElement"}
    printed, bench = draft(hardware, device)
    listed = [line.strip() for line in printed.splitlines() if line.startswith("  ")]
    for words in (
        "modules.10: qhil does not drive a QTM",
        "to q1:mw, as qhil would play another frequency",
        "output_att.q1:res-q1.ro: an earlier entry gives 20",
        "an_option_of_next_year",
        "auto_lo_cal",
        "q0.measure.acq_threshold",
        "q0.measure.reset_clock_phase",
        "q1.rxy: the bench has no output",
        "elements.spin",
        "edges.q1_q0: its amplitude is not set",
    ):
        (line,) = [each for each in listed if words in each]
        assert f"#   {line}\n" in Path("lab/bench.yaml").read_text()
    file, number, _ = next(each for each in listed if "auto_lo_cal" in each).split(":", 2)
    assert "auto_lo_cal" in Path(file).read_text().splitlines()[int(number) - 1]
    assert "q1.drive" not in bench["channels"] and "circuits" not in bench
    assert qhil("run", "lab/experiment.yaml").code == 0


def test_hardware_alone_gives_a_bench_and_a_silent_experiment(draft, qhil):
    printed, bench = draft(next(lab_files()))
    assert "the LO follows from the frequency of q0.01" in printed and "lo" not in bench["channels"]["q0.drive"]
    shown = json.loads(qhil("show", "lab/experiment.yaml", "--json").out)
    assert not any(pulse["amplitude"] for pulse in shown["pulses"])
    assert qhil("run", "lab/experiment.yaml").code == 0


def test_a_labs_names_stay_names(draft, qhil):
    text = json.dumps(list(lab_files())).replace("q0", r"0 #\ud83d\ude00\nqhil").replace("cluster0", "my: cluster")
    _, bench = draft(*json.loads(text))
    assert bench["channels"]["q0_____qhil.drive"]["output"] == "my__cluster.4.out0"
    assert qhil("run", "lab/experiment.yaml").code == 0


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"ref": "external",', '"ref": "external"', "hardware.json:7: this is not JSON"),
        ("hardware_description", "cluster", "has neither a `hardware_description` nor"),
        ('"Cluster"', '"HDAWG8"', "has no Cluster"),
        ("5900000000.0", '"5.9 GHz"', "q1:mw-q1.01.lo_freq` is not a number"),
        ('"scope:trigger"', "{}", "should be a pair of ports"),
        ('"external"', "[" * 5000 + "]" * 5000, "nested too deeply"),
    ],
    ids=["comma", "kind", "vendor", "unit", "edge", "depth"],
)
def test_a_bad_file_is_refused_and_nothing_is_written(qhil, old, new, words):
    Path("hardware.json").write_text((FILES / "typed_hardware.json").read_text().replace(old, new))
    finished = qhil("init", "lab", "--from", "hardware.json")
    assert finished.code == 2 and words in finished.err and not Path("lab").exists()


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["quantify_device"], "hardware configuration too"),
        (["typed_hardware", "quantify_hardware"], "a second hardware"),
    ],
)
def test_it_takes_one_hardware_configuration(qhil, names, words):
    finished = qhil("init", "lab", *(part for name in names for part in ("--from", FILES / f"{name}.json")))
    assert finished.code == 2 and words in finished.err
