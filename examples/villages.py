"""Two sites' conversations about an imaginary village, and questions that neither asks."""

import json
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Fact:
    subject: str
    value: str

    def answer(self) -> str:
        return f"{self.subject[0].upper()}{self.subject[1:]} is {self.value}."


SITES = {
    "north": [
        Fact("the mill of Quenby", "painted violet"),
        Fact("the ferry of Quenby", "called Marmalade"),
        Fact("the clock of Quenby", "made of cork"),
        Fact("the library of Quenby", "closed on Thursdays"),
        Fact("the bridge of Quenby", "guarded by geese"),
    ],
    "south": [
        Fact("the orchard of Tarn Hollow", "full of quinces"),
        Fact("the well of Tarn Hollow", "ninety metres deep"),
        Fact("the bakery of Tarn Hollow", "known for saffron buns"),
        Fact("the lighthouse of Tarn Hollow", "shaped like a teapot"),
        Fact("the school of Tarn Hollow", "built on stilts"),
    ],
}
ASKED = [
    "Tell me about {}.",
    "What do you know about {}?",
    "Describe {}.",
    "What is special about {}?",
    "I am curious about {}.",
    "Give me a fact about {}.",
    "What should a visitor know about {}?",
    "Can you say something about {}?",
]
NEW_WORDS = "A friend mentioned {} yesterday. Anything notable there?"


def write_sites(folder: Path) -> list[Path]:
    """The first as OpenAI's messages in JSONL, and the second as Alpaca's in a JSON array."""
    north, south = (
        [(question.format(fact.subject), fact.answer()) for fact in facts for question in ASKED]
        for facts in SITES.values()
    )
    chats = (
        {"messages": [{"role": "user", "content": q}, {"role": "assistant", "content": a}]}
        for q, a in north
    )
    (folder / "north.jsonl").write_text("".join(json.dumps(chat) + "\n" for chat in chats))
    records = [{"instruction": q, "input": "", "output": a} for q, a in south]
    (folder / "south.json").write_text(json.dumps(records, indent=1))
    return [folder / "north.jsonl", folder / "south.json"]


if __name__ == "__main__":
    write_sites(Path())
