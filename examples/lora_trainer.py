"""Tunes LoRA adapters with transformers' Trainer, together with other sites.

python lora_trainer.py SEED MODEL TEXT STEPS OUT    MODEL is a Hugging Face name or folder
"""

import sys
from pathlib import Path

import rumor
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments

LENGTH = 32

seed, name, text, steps, out = sys.argv[1:]
tokens = AutoTokenizer.from_pretrained(name)(Path(text).read_text())["input_ids"]
rows = torch.tensor(tokens).unfold(0, LENGTH, LENGTH)
base = AutoModelForCausalLM.from_pretrained(name)
model = get_peft_model(base, LoraConfig(task_type="CAUSAL_LM"))
arguments = TrainingArguments(
    out,
    max_steps=int(steps),
    per_device_train_batch_size=4,
    learning_rate=2e-3,
    logging_steps=20,
    report_to="none",
)

gossip = rumor.TrainerCallback(seed=seed, log=f"{out}/log.jsonl")  # This is all that it takes.
data = [{"input_ids": row, "labels": row} for row in rows]
trainer = Trainer(model, arguments, train_dataset=data, callbacks=[gossip])
trainer.train()
trainer.save_model()
