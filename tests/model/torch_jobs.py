"""One model and one data set, both in PyTorch (in double precision) and as files for rumor."""

import subprocess
from dataclasses import dataclass

import numpy as np
import torch
from harness import RUMOR
from safetensors.torch import load_file, save_file
from torch.nn.functional import cross_entropy
from torch_models import Cnn, Mlp, ResNet

CLASSES = 7
CONTEXT = 64


@dataclass
class Result:
    losses: list
    eval_loss: float
    accuracy: float
    tensors: dict


class Job:
    lora = 0

    def __init__(self, folder, spec, model):
        self.folder, self.spec, self.model = folder, spec, model
        with torch.no_grad():  # Ones and zeros would hide a missing factor or term.
            for parameter in model.parameters():
                if parameter.std() == 0:
                    parameter += 0.1 * torch.randn_like(parameter)
        tensors = {}
        for name, tensor in model.state_dict().items():
            base = name.removeprefix("base_model.model.").replace(".base_layer", "")
            tensors[self.our_name(name) if "lora_" in name else base] = tensor.clone()
        save_file(tensors, folder / "start.safetensors")
        model.double()

    @staticmethod
    def our_name(name):
        return name.replace(".default", "")

    def trained(self):
        return {self.our_name(n): p for n, p in self.model.named_parameters() if p.requires_grad}

    def run_rumor(self, optimizer, lr, steps, batch=64, clip=0):
        settings = (self.data, self.spec, optimizer, lr, steps, batch, clip, self.lora)
        command = [RUMOR.with_name("train_steps"), *map(str, settings)]
        output = subprocess.check_output(command, cwd=self.folder, timeout=60)
        *losses, eval_loss, accuracy = map(float, output.split())
        saved = load_file(self.folder / "end.safetensors")
        return Result(losses, eval_loss, accuracy, {k: v.double() for k, v in saved.items()})


class ImageJob(Job):
    data = "images.npz"

    def __init__(self, folder, spec, shape=(1, 9, 15), channels_last=True):
        torch.manual_seed(0)
        family, _, sizes = spec.partition(":")
        sizes = [int(size) for size in sizes.split(",") if size]
        if family == "cnn":
            model = Cnn(shape, sizes, CLASSES)
        elif family == "resnet":
            model = ResNet(shape[0], sizes[0], CLASSES)
        else:
            model = Mlp(int(np.prod(shape)), *sizes, CLASSES)
        super().__init__(folder, spec, model)
        self.splits, arrays = {}, {}
        for name, count in (("train", 23), ("test", 101)):
            images = torch.randint(256, (count, *shape), dtype=torch.uint8)
            labels = torch.arange(count) % CLASSES
            self.splits[name] = images.double() / 255, labels
            saved = images.permute(0, 2, 3, 1).contiguous() if channels_last else images
            arrays |= {f"x_{name}": saved.numpy(), f"y_{name}": labels.numpy()}
        np.savez(folder / self.data, **arrays)

    def loss(self, _step):
        images, labels = self.splits["train"]
        return cross_entropy(self.model(images), labels)

    def evaluate(self):
        images, labels = self.splits["test"]
        logits = self.model.eval()(images)
        return cross_entropy(logits, labels).item(), (
            logits.argmax(1) == labels
        ).double().mean().item()


class TextJob(Job):
    data = "text.md"

    def __init__(self, folder, spec, family, lora=0, **settings):
        import transformers

        torch.manual_seed(0)
        config = transformers.AutoConfig.for_model(
            family,
            vocab_size=256,
            bos_token_id=0,
            eos_token_id=0,
            initializer_range=0.1,
            **settings,
        )
        model = transformers.AutoModelForCausalLM.from_config(config).eval()
        if lora:
            import peft

            self.lora = lora
            adapters = peft.LoraConfig(
                r=lora,
                lora_alpha=lora,
                target_modules="all-linear",
                fan_in_fan_out=family == "gpt2",
            )
            model = peft.get_peft_model(model, adapters)
        super().__init__(folder, spec, model)
        (folder / self.data).write_bytes(bytes(torch.randint(32, 127, (CONTEXT * 7,)).tolist()))

    def run_rumor(self, optimizer, lr, steps, **options):
        result = super().run_rumor(optimizer, lr, steps, **options)
        tokens = np.fromfile(self.folder / "tokens.bin", np.int32)
        self.batches = torch.tensor(tokens).long().view(steps, 2, -1, CONTEXT)
        return result

    def loss(self, step):
        inputs, targets = self.batches[step]
        return cross_entropy(self.model(inputs).logits.flatten(0, 1), targets.flatten())
