"""Writes made-up tables for docs/walkthroughs/tables.md: three hospitals whose patients differ in
age and so in how many are ill, and new patients from all three."""

import csv
import math
import random

RANDOM = random.Random(1)
HOSPITALS = {"north": (3000, 42), "south": (1500, 55), "clinic": (500, 70)}  # Rows and mean age.

Row = dict[str, object]


def patient(mean_age: float) -> Row:
    age, smokes = RANDOM.gauss(mean_age, 9), RANDOM.random() < 0.25
    pressure, glucose = RANDOM.gauss(100 + age / 2, 14), RANDOM.gauss(5.6, 0.9)
    odds = math.exp((age - 66) / 7 + (pressure - 125) / 15 + (glucose - 5.6) + smokes)
    return {
        "patient_id": RANDOM.randrange(10**8),
        "age": round(age),
        "pressure": round(pressure),
        "glucose": round(glucose, 1) if RANDOM.random() > 0.05 else "",
        "smoker": "yes" if smokes else "no",
        "outcome": "ill" if RANDOM.random() < odds / (1 + odds) else "well",
    }


def write(name: str, rows: list[Row]) -> None:
    with open(f"{name}.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    ill = sum(row["outcome"] == "ill" for row in rows)
    print(f"{name}.csv: {len(rows)} patients, {ill / len(rows):.0%} ill")


if __name__ == "__main__":
    for name, (count, mean_age) in HOSPITALS.items():
        write(name, [patient(mean_age) for _ in range(count)])
    write("new", [patient(age) for count, age in HOSPITALS.values() for _ in range(count)])
