"""For test_frameworks.py: what its processes run. They fork from one that has imported this, since
the imports cost more than the training."""

import json
import os
import runpy
import sys

import built_package
import lightning.pytorch as pl
import peft
import sklearn.datasets  # noqa: F401
import tokenizers
import torch
import transformers
from harness import PATIENCE_S, ROOT
from safetensors.torch import load_file
from torch.utils.data import DataLoader, TensorDataset
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainingArguments

rumor = built_package.load()
torch.set_num_threads(1)
TEXTS = {"a": "the cat sat on a warm mat ", "b": "ships sail over seas at dark night "}
WORDS = sorted("".join(TEXTS.values()).split())


def call(name, arguments, result):
    for variable in [name for name in os.environ if name.startswith("RUMOR_")]:
        del os.environ[variable]
    os.environ |= {"HF_HUB_OFFLINE": "1", "GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    torch.seed()
    result.write_text(json.dumps(globals()[name](*arguments)))


def listed(state):
    return {name: tensor.tolist() for name, tensor in state.items()}


def example(name, *words):
    path = ROOT / "examples" / name
    sys.argv = [str(path), *map(str, words)]
    return runpy.run_path(str(path))


def make_base(folder):
    """Its weights are far more than the adapters', and nearly all in one layer."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 2048, "num_attention_heads": 2}
    config = LlamaConfig(vocab_size=len(WORDS), num_hidden_layers=1, **sizes)
    model = LlamaForCausalLM(config)
    torch.nn.init.normal_(model.lm_head.weight, std=0.2)  # Or no adapter could make it sure.
    model.save_pretrained(folder)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({w: i for i, w in enumerate(WORDS)}))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)


def lora_example(seed, folder, site):
    text = folder / f"{site}.txt"
    text.write_text(TEXTS[site] * 500)
    made = example("lora_trainer.py", seed, folder / "base", text, 200, folder / site)
    rows = [[WORDS.index(word) for word in text.split()] * 4 for text in TEXTS.values()]
    model = peft.AutoPeftModelForCausalLM.from_pretrained(folder / site)

    def losses():
        return [model(row, labels=row).loss.item() for row in torch.tensor(rows).unsqueeze(1)]

    with model.disable_adapter():
        untuned = losses()
    return {
        "untuned": untuned,
        "tuned": losses(),
        "figures": made["gossip"].node.figures._asdict(),
        "saved": listed(load_file(folder / site / "adapter_model.safetensors")),
        "checkpoint": listed(load_file(folder / site / "checkpoint-200/adapter_model.safetensors")),
    }


def lightning_example(seed, out, digits):
    made = example("lightning_fit.py", seed, out, *digits)
    checkpoint = torch.load(made["trainer"].checkpoint_callback.best_model_path)
    return {
        "accuracy": made["trainer"].callback_metrics["val_acc"].item(),
        "checkpoint": listed(checkpoint["state_dict"]),
    }


def become_rank(port, rank):
    """One of two, with the variables that torchrun sets."""
    os.environ |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "OMP_NUM_THREADS": "1"}
    os.environ |= {"RANK": str(rank), "LOCAL_RANK": str(rank)}
    os.environ |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}


def torchrun_example(seed, out, digits, port, rank):
    become_rank(port, rank)
    made = example("torchrun_ddp.py", seed, out, *digits)
    return {"accuracy": made["accuracy"].item(), "saved": listed(torch.load(f"{out}-{rank}.pt"))}


class Mean(pl.LightningModule):
    """One weight, which moves from 1 towards the mean of the data. It suits both trainers."""

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))

    def forward(self, labels):
        return {"loss": (self.weight - labels).square().mean()}

    def training_step(self, batch):
        return self(batch[0])["loss"]

    def validation_step(self, batch):
        self.log("val_loss", self.training_step(batch))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)


def fit_with_trainer(model, data, steps, out, resumes, options):
    arguments = TrainingArguments(
        out,
        max_steps=steps,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        lr_scheduler_type="constant",
        max_grad_norm=0,
        logging_steps=1,
        eval_strategy="steps",
        eval_steps=steps,
        restore_callback_states_from_checkpoint=True,
        report_to="none",
        disable_tqdm=True,
        use_cpu=True,
    )
    rows, gossip = [{"labels": value} for value in data], rumor.TrainerCallback(**options)
    trainer = Trainer(
        model,
        arguments,
        train_dataset=rows,
        eval_dataset=rows[:2],
        callbacks=[gossip],
        optimizers=(model.configure_optimizers(), None),
    )
    trainer.train(resume_from_checkpoint=resumes)
    return gossip.node


def fit_with_lightning(model, data, steps, out, resumes, options):
    gossip = rumor.LightningCallback(**options)
    trainer = pl.Trainer(
        max_steps=steps,
        devices=int(os.environ.get("WORLD_SIZE", 1)),
        accumulate_grad_batches=2,
        callbacks=[gossip],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    checkpoint = out / "last.ckpt"
    train, validate = (DataLoader(TensorDataset(rows), 2) for rows in (data, data[:2]))
    trainer.fit(model, train, validate, ckpt_path=checkpoint if resumes else None)
    trainer.save_checkpoint(checkpoint)
    return gossip.node


def fit_mean(framework, seed, out, target, rows, steps, resumes=False, options=None):
    model, data = Mean(), torch.full((rows,), float(target))
    options = {"seed": seed, "timeout": PATIENCE_S, "log": out / "log.jsonl", **(options or {})}
    node = globals()[f"fit_with_{framework}"](model, data, steps, out, resumes, options)
    return {"weight": model.weight.item(), "steps": node.figures.steps}


def fit_mean_as_rank(place, *arguments):
    if place:
        become_rank(*place)
    return fit_mean(*arguments)["weight"]


def average_weights(out):
    gossip = rumor.LightningCallback(listen="127.0.0.1:0", wait_for=1, log=out / "log.jsonl")
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = pl.Trainer(max_steps=1, callbacks=[gossip, pl.callbacks.WeightAveraging()], **quiet)
    trainer.fit(Mean(), DataLoader(TensorDataset(torch.ones(2)), 2))


def stop_early_with_the_best(out):
    """The data pull the weight away from what is scored, so the first checkpoint is the best."""
    model = Mean()
    each_step = {"eval_strategy": "steps", "eval_steps": 1, "save_steps": 1}
    arguments = TrainingArguments(
        out, max_steps=50, load_best_model_at_end=True, report_to="none", **each_step
    )
    gossip = rumor.TrainerCallback(listen="127.0.0.1:0", wait_for=1, log=out / "log.jsonl")
    rows = {"train_dataset": [{"labels": 3.0}], "eval_dataset": [{"labels": 0.0}]}
    callbacks = [gossip, transformers.EarlyStoppingCallback(2)]
    Trainer(model, arguments, callbacks=callbacks, **rows).train()
