"""The notebook in a real kernel, with a tiny encoder under the default's name on a stand-in for the Hub."""

import json
import os
import shutil

import nbformat
from nbclient import NotebookClient

from sixvotes.training.recipes import read_recipe
from stand_ins import HubState, hub
from support import ROOT

# pip resolves the install against what is there, and changes nothing. Its variable for isolation reads backwards.
DRY_INSTALL = {"PIP_DRY_RUN": "1", "PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}
INTERRUPTED = """
import signal, sixvotes, transformers

class Interrupt(transformers.TrainerCallback):
    def on_step_begin(self, args, state, control, **more):
        if state.global_step == 2:
            signal.raise_signal(signal.SIGINT)

trainer = sixvotes.build_trainer("panel", data=DATA, output_dir=RUN, num_train_epochs=3)
trainer.add_callback(Interrupt)
try:
    trainer.train()
except KeyboardInterrupt:
    print("interrupted")
"""


def test_from_the_install_to_the_hub_with_an_interrupt_between(encoder, tmp_path):
    notebook = nbformat.read(ROOT / "docs" / "quickstart.ipynb", 4)
    training = next(place for place, cell in enumerate(notebook.cells) if "train_model" in cell.source)
    notebook.cells.insert(training, nbformat.v4.new_code_cell(INTERRUPTED))
    clone = shutil.copytree(ROOT, tmp_path / "clone", ignore=shutil.ignore_patterns(".*", "runs", "*.egg-info"))
    tiny = {path.name: path.read_bytes() for path in encoder().iterdir()}
    state = HubState({read_recipe("panel")["model_name_or_path"]: tiny})
    with hub(state, tmp_path / "home") as environment:
        environment |= DRY_INSTALL | {"SIXVOTES_CACHE": str(tmp_path / "cache"), "IPYTHONDIR": str(tmp_path)}
        NotebookClient(notebook, timeout=300).execute(cwd=clone / "docs", env=os.environ | environment)
    shown = [json.dumps(cell.get("outputs", [])) for cell in notebook.cells]
    assert "Would install sixvotes" in shown[1] and "error: " not in "".join(shown)
    assert "interrupted" in shown[training] and "checkpoint-3" in shown[training + 1]
    assert "eval_icm_norm" in shown[training + 1] and "task2_icm" not in shown[training + 1]
    assert "srcdoc" in "".join(shown) and "'score'" in shown[-1]
    assert "model.safetensors" in state.repositories["OWNER/sixvotes-sample"]
