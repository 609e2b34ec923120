"""People's own tables, arrays and images, from their files to predictions."""

import csv
import io
import itertools
import json
import os
import select
import struct
import subprocess
import zlib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from safetensors.numpy import load_file, save_file

ROOT = Path(__file__).resolve().parents[2]
RUMOR = ROOT / os.environ.get("RUMOR_BUILD", "build/dev") / "rumor"
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith("RUMOR_")}
NODE = ["run", "--listen", "127.0.0.1:0", "--threads", "1"]
PATIENCE_S = 120


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rumor(*args, code=0, **variables):
    result = subprocess.run(
        [RUMOR, *map(str, args)],
        env=ENVIRONMENT | variables,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
    assert result.returncode == code, result.stderr
    return result


def events(directory, kind):
    lines = map(json.loads, Path(directory, "log.jsonl").read_text().splitlines())
    return [line for line in lines if line["event"] == kind]


def train(data, *flags):
    rumor(*NODE, "--data", data, "--batch", 16, *flags)
    return events("rumor-state", "done")[-1]


def predict(data, *flags):
    return list(csv.DictReader(io.StringIO(rumor("predict", "--data", data, *flags).stdout)))


def schema_of(*args):
    return json.loads(rumor("inspect", *args).stdout.splitlines()[-1])


@contextmanager
def founder(*flags):
    """Yields the process and its address. It waits for a second member."""
    command = [RUMOR, *NODE, "--dir", "founder", "--wait-for", "2", *flags]
    with subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.PIPE, bufsize=0) as process:
        try:
            line = b""
            while b"--seed" not in line:
                assert select.select([process.stderr], [], [], PATIENCE_S)[0]
                line = process.stderr.readline()
                assert line, "the founder ended"
            yield process, line.decode().split("--seed ")[1].split()[0]
        finally:
            process.kill()


def write_table(path, header, rows, **dialect):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([header, *rows])


def patients(seed, count, towns=("Oslo", "Lima")):
    """Rows of id, outcome, age and town. The outcome needs both of the last two."""
    rng = np.random.default_rng(seed)
    for number in range(count):
        age, town = rng.choice([30, 70]) + rng.integers(-9, 10), rng.choice(towns)
        yield number, "sick" if (age > 50) == (town == "Oslo") else "well", age, town


PATIENT = ["id", "outcome", "age", "town"]


def test_two_sites_train_one_model_on_differently_saved_tables():
    write_table("a.csv", PATIENT, patients(1, 300))
    rows = [*patients(2, 300), (300, "well", 40, "Rome")]
    write_table(
        "b.csv",
        ["TOWN", "Outcome", "Age"],
        [(town.upper(), outcome.title(), f"{age},0") for _, outcome, age, town in rows],
        delimiter=";",
    )
    write_table("other.csv", PATIENT, [(1, "dead", 40, "Oslo")])
    with founder("--data", "a.csv", "--label", "outcome", "--epochs", "100") as (process, seed):
        refused = rumor(*NODE, "--data", "other.csv", "--seed", seed, "--dir", "other", code=3)
        assert "other.csv:2: the data has class dead" in refused.stderr
        assert "--classes" in refused.stderr
        rumor(*NODE, "--data", "b.csv", "--seed", seed, "--dir", "joiner")
        process.communicate(timeout=PATIENCE_S)
        assert process.returncode == 0

    ends = [events(site, "done")[0] for site in ("founder", "joiner")]
    assert ends[0]["model_hash"] == ends[1]["model_hash"]
    assert min(end["accuracy"] for end in ends) > 0.9
    assert "'id' is not learned" in str(events("founder", "warning"))
    assert "'ROME', a category that the founding sites never" in str(events("joiner", "warning"))
    assert b"oslo" not in Path("joiner/model.safetensors").read_bytes().lower()

    write_table("new.csv", ["town", "age"], [("Oslo", 70), ("Lima", 70), ("Oslo", 30), ("x", "")])
    answers = predict("new.csv", "--dir", "joiner")
    assert [answer["row"] for answer in answers] == ["1", "2", "3", "4"]
    assert [answer["prediction"] for answer in answers[:3]] == ["sick", "well", "well"]


def test_regression_reports_and_predicts_in_the_labels_units():
    areas = np.random.default_rng(0).uniform(30, 200, 400).round(1)
    write_table(
        "flats.tsv", ["area", "price"], zip(areas, 5000 + 300 * areas, strict=True), delimiter="\t"
    )
    done = train("flats.tsv", "--model", "linear", "--epochs", 100, "--lr", 0.01)
    assert "accuracy" not in done and all(
        "accuracy" not in e for e in events("rumor-state", "eval")
    )
    assert done["rmse"] == pytest.approx(done["eval_loss"] ** 0.5 * np.std(300 * areas))

    write_table("new.csv", ["area", "price"], [(100, 35000 - 3000), (50, 20000 + 4000)])
    prices = [float(answer["prediction"]) for answer in predict("new.csv")]
    assert prices == pytest.approx([35000, 20000], rel=0.01)
    report = dict(line.split() for line in rumor("eval", "--data", "new.csv").stdout.splitlines())
    assert float(report["rmse"]) == pytest.approx(np.hypot(3000, 4000) / 2**0.5, rel=0.02)


def test_predictions_stay_text_in_a_spreadsheet():
    classes = ["=1+1", "@home", "-1", 'a,"b"']
    write_table("t.csv", ["x", "label"], [(f"k{i % 4}", classes[i % 4]) for i in range(1000)])
    train("t.csv", "--epochs", 3)
    answers = [answer["prediction"] for answer in predict("t.csv")]
    assert answers == ["'=1+1", "'@home", "-1", 'a,"b"'] * 250


def test_inspect_describes_a_model_and_what_leaves_a_site():
    write_table("a.csv", PATIENT, patients(1, 50))
    ages = [age for _, _, age, _ in patients(1, 50)]
    shown = rumor("inspect", "a.csv", "--label", "outcome").stdout
    assert rumor("inspect", "a.csv", "--label", "outcome", LC_ALL="de_DE.UTF-8").stdout == shown
    assert "Oslo" not in shown and "5 held out" in shown
    age, town = json.loads(shown.splitlines()[-1])["columns"]
    assert (age["mean"], age["scale"]) == pytest.approx((np.mean(ages), np.std(ages)))
    assert len(town["categories"]) == 2

    train("a.csv", "--label", "outcome", "--model", "mlp:5", "--epochs", 1)
    lines = rumor("inspect", "rumor-state").stdout.splitlines()
    table = {words[0]: words[1:] for words in map(str.split, lines) if words}
    w = load_file("rumor-state/model.safetensors")["layers.0.weight"]
    assert table["parameters"] == [str(7 * 5 + 5 + 5 * 2 + 2)]
    assert table["layers.0.weight"][:2] == ["5x7", "35"]
    statistics = [float(word) for word in table["layers.0.weight"][2:]]
    assert statistics == pytest.approx([w.mean(), w.std(), w.min(), w.max()], rel=1e-3)


def write_probe(schema, weights):
    """A linear regression with these weights, so that a prediction shows what the model was fed."""
    job = {"version": 1, "model": "linear", "optimizer": "sgd", "lr": 1, "budget_unit": "samples"}
    job |= {"budget": 1, "exchange_every": 1, "random_seed": 0}
    job["schema"] = schema | {"target": {"mean": 0, "scale": 1}}
    tensors = {
        "layers.0.weight": np.asarray(weights, "f4").reshape(1, -1),
        "layers.0.bias": np.zeros(1, "f4"),
    }
    Path("rumor-state").mkdir(exist_ok=True)
    save_file(
        tensors, "rumor-state/model.safetensors", {"rumor_format": "1", "job": json.dumps(job)}
    )


def probe(data):
    return [float(answer["prediction"]) for answer in predict(data)]


def save_image(path, pixels, mode=None, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(np.asarray(pixels))
    image.convert(mode or image.mode).save(path, **options)


def test_a_folder_of_mixed_images_trains_and_predicts():
    rng = np.random.default_rng(0)
    for i in range(60):
        pixels = rng.integers(0, 60, (rng.integers(9, 90), rng.integers(9, 90), 3), dtype="u1")
        pixels[: len(pixels) // 2] += np.uint8(190 * (i % 2))
        mode, suffix = [("RGB", "jpg"), ("L", "JPEG"), ("RGBA", "png"), ("P", "png"), ("L", "png")][
            i % 5
        ]
        save_image(f"photos/{['night', 'day'][i % 2]}/{i}.{suffix}", pixels, mode)
    for stray in (".DS_Store", "day/._1.jpg", "day/Thumbs.db", "day/notes.txt"):
        Path("photos", stray).write_text("not an image")

    assert schema_of("photos") == {
        "input": "pixels",
        "shape": [3, 32, 32],
        "classes": ["day", "night"],
    }
    assert train("photos", "--model", "mlp:16", "--epochs", 30)["accuracy"] == 1
    assert "skipped 1 file" in str(events("rumor-state", "warning"))
    answers = predict("photos/day")
    assert [answer["prediction"] for answer in answers] == ["day"] * 30
    assert [answer["file"] for answer in answers[:2]] == ["photos/day/1.JPEG", "photos/day/3.png"]

    for name in ("day/1.JPEG", "day/3.png"):
        whole = Path("photos", name).read_bytes()
        Path("photos", name).write_bytes(whole[: len(whole) * 3 // 4])
        assert f"photos/{name}: a damaged" in rumor("inspect", "photos").stderr
        assert f"{name}: a damaged" in rumor("predict", "--data", f"photos/{name}", code=2).stderr
        Path("photos", name).write_bytes(whole)


@pytest.mark.parametrize(
    "train, test", [("train", "test"), ("TRAIN", "Valid"), ("training_set", "seg_test")]
)
def test_train_and_test_folders_of_small_grey_images_keep_their_shape(train, test):
    for path in (f"{train}/2/a", f"{train}/10/a", f"{train}/10/b", f"{test}/2/a"):
        save_image(f"digits/{path}.png", np.zeros((5, 7), "u1"))
    assert "3 training samples of 5x7, 1 evaluation" in rumor("inspect", "digits").stdout
    assert schema_of("digits")["classes"] == ["2", "10"]


@pytest.mark.parametrize(
    "folders, classes",
    [
        (["bus", "train", "test tube"], ["bus", "test tube", "train"]),
        (["bus/red", "train/red"], ["bus", "train"]),
        (["train"], ["train"]),
        (["train/cat", "train/dog"], ["cat", "dog"]),
    ],
)
def test_a_folder_named_train_may_be_a_class(folders, classes):
    for folder in folders:
        save_image(f"photos/{folder}/a.png", np.zeros((2, 2), "u1"))
    assert schema_of("photos")["classes"] == classes


def test_images_outside_the_two_parts_are_not_left_out_silently():
    for part in ("train", "train_2", "val", "test"):
        for name in ("cat", "dog"):
            save_image(f"photos/{part}/{name}/a.png", np.zeros((2, 2), "u1"))
    warnings = rumor("inspect", "photos").stderr
    assert warnings.count("skipped 4 images outside") == 1 and "photos/test/cat/a.png" in warnings
    train("photos", "--epochs", 1)
    assert "skipped 4 images outside" in rumor("predict", "--data", "photos").stderr


def test_a_stray_id_in_a_huge_shard_is_reported_once():
    """The survey reads 2^18 ids at the start of each 64th, and so misses the strays."""
    with open("huge.bin", "wb") as shard:
        shard.truncate(1 << 31)
        shard.seek(1 << 20)
        shard.write(b"\xff" * (1 << 24))
    model = "gpt:layers=1,heads=1,dim=4,context=8"
    np.zeros(9, "u2").tofile("val.bin")
    train("huge.bin", "--model", model, "--samples", 2000, "--eval-data", "val.bin")
    (warning,) = (line["message"] for line in events("rumor-state", "warning"))
    assert "huge.bin: token" in warning and "65535" in warning and "read as 0" in warning


def test_jpegs_for_print_or_with_stray_bytes_give_their_colours():
    write_probe({"input": "pixels", "shape": [3, 1, 1]}, [255, 510, 1020])
    pixels = np.full((16, 16, 3), (200, 90, 30), "u1")
    save_image("print.jpg", pixels, "CMYK", quality=100)
    save_image("plain.jpg", pixels, quality=100)
    padded = Path("plain.jpg").read_bytes().replace(b"\xff\xda", b"\0\0\xff\xda", 1)
    Path("padded.jpg").write_bytes(padded)
    assert probe("print.jpg") + probe("padded.jpg") == pytest.approx([500, 500], abs=7)
    Path("padded.jpg").write_bytes(padded[:-6])
    assert "cut short" in rumor("predict", "--data", "padded.jpg", code=2).stderr


@pytest.mark.parametrize("shape, axes", [([3, 2, 4], (2, 0, 1)), ([2, 4, 3], (0, 1, 2))])
def test_images_reach_the_model_upright_averaged_and_on_white(shape, axes):
    rng = np.random.default_rng(1)
    weights = rng.normal(size=shape)
    write_probe({"input": "pixels", "shape": shape}, weights)

    def expected(pixels):
        blocks = np.asarray(pixels).reshape(2, len(pixels) // 2, 4, -1, 3).mean((1, 3))
        return (blocks.transpose(axes) / 255 * weights).sum()

    pixels = rng.integers(0, 256, (4, 4, 3), dtype="u1").repeat(8, 0).repeat(8, 1)
    save_image("plain.png", pixels)
    assert probe("plain.png") == pytest.approx([expected(pixels)], abs=0.02)
    save_image("clear.png", np.zeros((3, 3, 4), "u1"))
    assert probe("clear.png") == pytest.approx([weights.sum()], abs=1e-4)
    save_image("deep.png", np.full((3, 3), 0x4040, "u2"))
    assert probe("deep.png") == pytest.approx([weights.sum() * 0x40 / 255], abs=1e-4)

    upright = []
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x0112] = orientation
        save_image(f"turned/{orientation}.jpg", pixels, exif=exif, quality=100, subsampling=0)
        with Image.open(f"turned/{orientation}.jpg") as image:
            upright.append(expected(np.asarray(ImageOps.exif_transpose(image))))
    assert probe("turned") == pytest.approx(upright, abs=0.05)


def assert_pillows_pixels(path, image, **resizing):
    """One level more in one pixel moves the prediction by at least 1."""
    pixels = np.asarray(image.convert("RGB"), float)
    rng = np.random.default_rng(0)
    weights = rng.uniform(1, 2, pixels.shape) * rng.choice([-1, 1], pixels.shape)
    write_probe({"input": "pixels", "shape": list(pixels.shape), **resizing}, 255 * weights)
    assert probe(path) == pytest.approx([(pixels * weights).sum()], abs=0.3), path


def noise(*shape):
    return np.random.default_rng(2).integers(0, 256, shape, dtype="u1")


def turned(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize(
    "name, mode, options",
    [
        ("a.jfif", "RGB", {"progressive": True}),
        ("a.png", "RGBA", {"exif": turned(6)}),
        ("a.png", "P", {}),
        ("a.png", "1", {}),
        ("a.webp", "RGB", {"exif": turned(8)}),
        ("a.webp", "RGBA", {"lossless": True}),
        ("a.tif", "RGB", {"compression": "tiff_lzw"}),
        ("a.tiff", "L", {"exif": turned(3)}),
        ("a.bmp", "RGB", {}),
        ("a.bmp", "P", {}),
        ("a.bmp", "L", {}),
    ],
)
def test_every_image_format_gives_pillows_pixels(name, mode, options):
    save_image(name, noise(9, 14, 4), mode, **options)
    with Image.open(name) as image:
        upright = ImageOps.exif_transpose(image).convert("RGBA")
    white = Image.new("RGBA", upright.size, "white")
    assert_pillows_pixels(name, Image.alpha_composite(white, upright))


def test_unusual_jpegs_give_pillows_pixels_upright():
    save_image("a.jpg", noise(16, 24, 3), exif=turned(6))
    whole = Path("a.jpg").read_bytes()
    files = [
        whole[:2] + b"\xff\xfe\0\7hello" + whole[2:],
        whole.replace(b"\xff\xda", b"\0\0\xff\xda", 1) + b"ftypmp42\xff\xda video",
    ]
    save_image("a.jpg", noise(16, 16, 3), subsampling=2)
    square = Path("a.jpg").read_bytes()
    # Sampling of 1x4 and 4x1 has as many blocks in a unit as 2x2, so only the header changes.
    for size, sampling in ((b"\0\x20\0\x08", b"\x14"), (b"\0\x08\0\x20", b"\x41")):
        files.append(square.replace(b"\0\x10\0\x10\3\1\x22", size + b"\3\1" + sampling))
    assert square not in files
    for contents in files:
        Path("a.jpg").write_bytes(contents)
        with Image.open("a.jpg") as image:
            assert_pillows_pixels("a.jpg", ImageOps.exif_transpose(image))


def test_a_deep_interlaced_png_keeps_its_rows_and_ignores_gamma():
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    pixels = noise(16, 16)
    words = (pixels.astype("u2") * 257).astype(">u2")
    adam7 = zip("0040201", "0402010", "8884422", "8844221", strict=True)
    passes = [words[int(y) :: int(down), int(x) :: int(across)] for y, x, down, across in adam7]
    Path("a.png").write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", 16, 16, 16, 0, 0, 0, 1))
        + chunk(b"gAMA", struct.pack(">I", 100000))
        + chunk(b"IDAT", zlib.compress(b"".join(b"\0" + r.tobytes() for p in passes for r in p)))
        + chunk(b"IEND", b"")
    )
    assert_pillows_pixels("a.png", Image.fromarray(pixels))


@pytest.mark.parametrize("name", ["bilinear", "bicubic"])
@pytest.mark.parametrize("size, resized", [((97, 61), (28, 18)), ((9, 13), (18, 26))])
def test_resizing_and_the_centre_crop_are_pillows(name, size, resized):
    save_image("a.png", noise(size[1], size[0], 3))
    method = Image.Resampling[name.upper()]
    with Image.open("a.png") as image:
        assert_pillows_pixels("a.png", image.resize((16, 12), method), filter=name)
        left, top = (round((side - 16) / 2) for side in resized)
        centre = image.resize(resized, method).crop((left, top, left + 16, top + 16))
    assert_pillows_pixels("a.png", centre, filter=name, crop=0.875)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_ten_bits_in_a_deep_file_fill_the_range(suffix):
    words = noise(6, 7).astype("u2") * 4
    save_image(f"scans/a/1.{suffix}", words)
    assert schema_of("scans")["white"] == 1023
    expected = Image.fromarray((words / 1023 * 255).round().astype("u1"))
    assert_pillows_pixels("scans", expected, white=1023)
    for resizing, fault in (({"white": 255}, "clipped"), ({}, "nearly black")):
        write_probe({"input": "pixels", "shape": [1, 1], **resizing}, [1])
        assert fault in rumor("predict", "--data", "scans").stderr


@pytest.mark.parametrize(
    "folders, words",
    [
        ("archive/cat archive/dog", "2 training"),
        ("data/train/cat data/train/dog data/test/dog", "1 evaluation"),
        ("a_train/a_train/cat a_train/a_train/dog a_test/a_test/cat", "1 evaluation"),
        ("train/cat train/dog test", "photos/test is left out"),
        ("train/cat train/dog test/unknown", "photos/test is left out"),
    ],
)
def test_wrappers_and_unlabelled_test_folders_are_no_classes(folders, words):
    for folder in folders.split():
        save_image(f"photos/{folder}/a.png", noise(2, 2))
    shown = rumor("inspect", "photos")
    assert '"classes":["cat","dog"]' in shown.stdout and words in shown.stdout + shown.stderr


def test_bad_images_are_named_together_and_left_out():
    for i in range(4):
        save_image(f"photos/{i % 2}/{i}.jpg", noise(20, 20, 3), format="WEBP" if i else "JPEG")
    Path("photos/0/cut.jpg").write_bytes(Path("photos/0/0.jpg").read_bytes()[:-99])
    Path("photos/1/empty.jpg").touch()
    shown = rumor("inspect", "photos")
    (warning,) = shown.stderr.splitlines()
    assert "cut.jpg" in warning and "empty.jpg" in warning and "4 training" in shown.stdout


def test_the_image_size_is_the_jobs():
    for name in "ab":
        save_image(f"photos/{name}/1.png", noise(200, 200))
    assert "from 200x200 to 32x32" in rumor("inspect", "photos").stderr
    assert rumor("inspect", "photos", "--image-size", 100).stderr == ""
    assert schema_of("photos", "--image-size", "80x60")["shape"] == [60, 80]
    with founder("--data", "photos", "--image-size", "8") as (_, seed):
        refused = rumor(*NODE, "--data", "photos", "--seed", seed, "--image-size", 9, code=3)
    assert "--image-size is 9x9 here, but 8x8 in the job" in refused.stderr


def rows(pattern, count=60):
    return "".join(pattern.format(i=i, x=i * 7 % 61 / 4, k=i % 2, n=i % 26) for i in range(count))


NUMBERS = rows("{x},{k}.5,c{k}\n")
TABS = rows("{x}\tplain\tc{k}\n", 29)


@pytest.mark.parametrize(
    "text, flags, code, words",
    [
        (f'a\tb\ty\n1\t"tall\tc0\n{TABS}2\t12"\tc1\n{TABS}', "", 0, "54 training"),
        (f'a\tb\ty\n1\t"tall\tc0\n{TABS}2\t"a" b\tc1\n{TABS}', "", 0, "54 training"),
        (
            'a,b,y\n1,"tall,c0\n2,x,c1\n3,12",c1\n' + TABS.replace("\t", ","),
            "",
            0,
            "lines look like rows",
        ),
        (NUMBERS, "", 2, "--no-header"),
        (NUMBERS, "--no-header", 0, "54 training"),
        ("red,big,yes\nred,small,no\nblue,big,yes\n" * 20, "", 2, "--no-header"),
        ("red,big,yes\nred,small,no\nblue,big,yes\n" * 20, "--no-header", 0, "54 training"),
        ("400,410,grade\n" + NUMBERS, "--label grade", 0, "54 training"),
        ("a b y\n" + rows("  {x}   -{x} {k} \n"), "", 0, "54 training samples of 2 columns"),
        ("g,y\n" + "AA,p\nAa,q\n" * 9, "", 0, "'AA' and 'Aa' count as one"),
        ("g,y\n" + "AA,p\nAa,q\n" * 9, "--case-sensitive", 0, "case_sensitive"),
        ("x,y\n" + "1,a\n2,A\n" * 9, "", 0, "--case-sensitive"),
        ("x,y\n" + "1,a\n2,A\n" * 9, "--classes a,A", 0, '["a","A"]'),
        ("x,y\n" + "1,EU\n2,NA\n" * 30, "--classes EU,NA", 0, "54 training"),
        ("x,y\n" + '1,"EU"\n2,"NA"\n' * 30, "", 0, "54 training"),
        ("x,y\n" + "1,EU\n2,NA\n" * 30, "", 0, "'NA' counts as missing"),
        ("a,b,y\n-inf,1,c0\n" + NUMBERS, "", 0, "t.txt:2: column 'a' has '-inf'"),
        ("a,b,y\n" + "<0.1,1,c0\n" * 15 + NUMBERS, "", 0, "such as '<0.1'"),
        ("a,b,y\n" + rows("2024-01-0{k}T10:00,{x},c{k}\n").replace("00T", "09T"), "", 0, "dates"),
        ("a,y\n" + rows("{x},{n}\n", 260), "", 0, "--task classification"),
        ("label,text\n" + rows("c{k},see you at {i}\n"), "", 2, "free text in a table is not"),
        ("a,b,y\n" + NUMBERS, "--eval-data test.csv", 0, "class 'c0.', which no training"),
    ],
    ids=itertools.count(),
)
def test_a_table_is_read_rightly_or_its_fault_is_named(text, flags, code, words):
    Path("t.txt").write_text(text)
    Path("test.csv").write_text("a,b,y\n1,2,c0.\n")
    shown = rumor("inspect", "t.txt", *flags.split(), code=code)
    assert words in shown.stdout + shown.stderr and "--columns" not in shown.stderr
    if flags == "--case-sensitive":
        assert len(json.loads(shown.stdout.splitlines()[-1])["columns"][0]["categories"]) == 2


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", ">i2", "<u4", "<i8", "<f2", ">f4", "<f8"])
@pytest.mark.parametrize("order", "CF")
def test_arrays_of_every_type_reach_the_model_scaled(dtype, order):
    x = np.array([[1, -2, 0], [4, 0.5, -6]])
    x = np.array(abs(x) if "u" in dtype else x, dtype, order=order)
    np.save("x.npy", x)
    write_probe(
        {"input": "numbers", "shape": [3], "columns": [{"mean": 1, "scale": 2}]}, [1, 10, 100]
    )
    assert probe("x.npy") == pytest.approx((x.astype(float) - 1) / 2 @ [1, 10, 100])


def test_arrays_in_other_units_than_the_founders_draw_a_warning():
    write_probe({"input": "numbers", "shape": [2], "columns": [{"mean": 0.5, "scale": 1}]}, [1, 1])
    for value, warned in ((1.0, False), (255.0, True)):
        np.save("x.npy", [[0, value]])
        assert ("same units?" in rumor("predict", "--data", "x.npy").stderr) == warned


@pytest.mark.parametrize("suffix", ["csv", "npz"])
def test_a_target_in_other_units_than_the_founders_draws_a_warning(suffix):
    x = np.random.default_rng(0).uniform(1, 2, (60, 1))
    for name, y in (("kg", 40 * x[:, 0]), ("grams", 40_000 * x[:, 0])):
        write_table(f"{name}.csv", ["height", "label"], zip(x[:, 0], y, strict=True))
        np.savez(f"{name}.npz", x=x, y=y)
    rumor(*NODE, "--data", f"kg.{suffix}", "--task", "regression", "--epochs", "1", "--dir", "job")
    for name, warned in (("kg", False), ("grams", True)):
        said = rumor("eval", "--dir", "job", "--data", f"{name}.{suffix}").stderr
        assert ("the label averages" in said) == warned, said


def test_an_npz_and_a_folder_of_arrays_give_one_model():
    x = np.random.default_rng(0).normal([0, 1000], [1, 100], (400, 2))
    y = np.where(x[:, 1] > 1000, "höch", "low")
    x[0, 0] = np.nan
    arrays = {"X_train": x[:300], "y_train": y[:300], "X_test": x[300:], "y_test": y[300:]}
    np.savez_compressed("d.npz", **arrays)
    Path("d").mkdir()
    for name, array in arrays.items():
        np.save(f"d/{name}.npy", array)
    done = train("d.npz")
    assert done["accuracy"] > 0.9
    rumor(*NODE, "--data", "d", "--batch", 16, "--dir", "again")
    assert events("again", "done")[0]["model_hash"] == done["model_hash"]
    np.save("new.npy", [[0, 1300], [0, 700]])
    assert [answer["prediction"] for answer in predict("new.npy")] == ["höch", "low"]


def test_an_idx_model_predicts_for_idx_files_and_for_images():
    pixels = np.arange(12, dtype="u1").reshape(2, 2, 3)
    Path("d").mkdir()
    for name, array in (("images-idx3", pixels), ("labels-idx1", np.zeros(2, "u1"))):
        header = np.array([0x800 + array.ndim, *array.shape], ">u4")
        Path(f"d/train-{name}-ubyte").write_bytes(header.tobytes() + array.tobytes())
    save_image("second.png", pixels[1])
    write_probe({"input": "pixels", "shape": [2, 3]}, [255] * 6)
    assert probe("d") + probe("second.png") == pytest.approx([15, 51, 51])


def test_an_array_is_mapped_and_not_read_into_memory():
    Path("d").mkdir()
    np.lib.format.open_memmap("d/x.npy", "w+", "u1", (1 << 20, 512, 512))  # 256 GiB, all holes.
    np.save("d/y.npy", np.arange(1 << 20, dtype="u1"))
    assert schema_of("d")["shape"] == [512, 512]
    os.remove("d/x.npy")


@pytest.mark.parametrize(
    "arrays, words",
    [
        ({"a": [1]}, "no array x or x_train"),
        ({"x": [[1], [2]]}, "no labels"),
        ({"x": [1], "y": [1], "x_val": [1], "y_test": [1]}, "no array y_val beside it"),
        ({"x": [[1], [2]], "y": [1]}, "d.npz/x.npy has 2 samples, but d.npz/y.npy has 1 labels"),
        ({"x": [[1], [2]], "y": np.eye(2)}, "one-hot"),
        ({"x": [[1], [2]], "y": np.array([{}, {}])}, "d.npz/y.npy: it holds objects"),
        ({"x": np.zeros((0, 3)), "y": []}, "holds no samples"),
    ],
)
def test_unusable_arrays_are_refused_with_the_cause(arrays, words):
    np.savez("d.npz", **arrays)
    assert words in rumor("inspect", "d.npz", code=2).stderr


def test_arrays_that_are_cut_short_are_refused():
    np.save("x.npy", np.zeros((9, 3)))
    np.savez("d.npz", x=np.zeros((9, 3)), y=np.zeros(9))
    for path, words in (("x.npy", "x.npy: truncated"), ("d.npz", "d.npz: ")):
        os.truncate(path, os.path.getsize(path) - 30)
        assert words in rumor("inspect", path, code=2).stderr
