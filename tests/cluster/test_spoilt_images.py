"""Image files that change under a running node."""

from PIL import Image


def test_an_image_that_goes_bad_stops_the_node(cluster):
    photos = cluster.folder / "photos"
    for i in range(200):  # Too many to hold in memory at the size below.
        (photos / str(i % 2)).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (i, 0, 255 * (i % 2))).save(photos / f"{i % 2}/{i}.png")
    node = cluster.start("a", data=photos, image_size=512, model="linear", batch=4, epochs=1000)
    node.wait("eval")
    for path in photos.glob("1/*"):
        path.write_text("no longer an image")
    assert node.exit_code() != 0 and not node.events("done")
    assert f"{photos}/1/" in node.events("error")[0]["message"]
    assert not (node.dir / "model.safetensors").exists()
