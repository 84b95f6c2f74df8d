import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from fog_service.features.backbones import default_cache
from fog_service.features.backbones.network import Network
from fog_service.features.decoding import decode
from fog_service.features.extractor import Extractor
from fogsieve.errors import InvalidError, UnavailableError
from fogsieve.service.cores import cores
from tests.pictures import drawing, encode, picture, pictures

IMAGES = [picture(kind) for kind in range(11)]


def cosines(a, b):
    return (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)


@pytest.fixture(scope="module")
def extractor():
    extractor = Extractor("default", cache=default_cache(), device="cpu")
    yield extractor
    extractor.close()


@pytest.fixture(scope="module")
def reference():
    pixels = torch.from_numpy(np.stack([decode(image, 224) for image in IMAGES]))
    return Network("default")(pixels).numpy()


def test_vectors_come_in_order_around_bad_files(extractor, reference):
    results = extractor.submit([b"", *IMAGES[:6], b"text", *IMAGES[6:]]).result()
    assert [str(results.pop(index))[:12] for index in (7, 0)] == ["not an image", "the file is "]
    assert cosines(np.stack(results), reference).min() > 0.99
    assert extractor.submit([]).result() == []


def test_decoded_pixels_give_their_files_vector(extractor):
    for size in ((64, 48), (1920, 1080)):
        image = drawing("owl", size=size)
        from_file, from_pixels = extractor.submit([encode(image), np.asarray(image)]).result()
        np.testing.assert_allclose(from_pixels, from_file, atol=1e-4)


def test_float32_is_torch_and_shares_the_space(extractor, reference):
    stages = []
    exact = Extractor(
        "default",
        cache=default_cache(),
        device="cpu",
        precision="float32",
        observe=lambda stage, seconds: stages.append(stage),
    )
    pending = exact.submit(IMAGES)
    exact.close()
    np.testing.assert_allclose(np.stack(pending.result(0)), reference, atol=1e-3)
    assert exact.space == extractor.space
    assert stages.count("decode") == stages.count("cnn") == len(IMAGES)
    with pytest.raises(UnavailableError, match="stopping"):
        exact.submit(IMAGES)


@pytest.mark.parametrize("count", [1, 8])
def test_predictions_overtake_bulk_work(extractor, count):
    bulk = extractor.submit(pictures("bulk", 1) * 2000 * cores())
    assert len(extractor.submit(IMAGES[:count], urgent=True).result()) == count
    assert bulk.cancel()
    assert len(extractor.submit(IMAGES).result()) == len(IMAGES)


@pytest.mark.parametrize(
    "options", [{"device": "tpu"}, {"device": "cuda:99"}, {"precision": "int8"}]
)
def test_an_unusable_device_or_precision_is_named(options):
    with pytest.raises(InvalidError, match=next(iter(options.values()))):
        Extractor("default", cache=default_cache(), **options)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_a_gpu_gives_the_cpus_results(extractor, precision):
    def photo(size, **options):
        return encode(drawing(size, size=(32, 32)).resize(size), "JPEG", **options)

    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    sizes = [(640, 480), (640, 480), (333, 517), (1920, 1080), (3000, 2000), (120, 640), (1, 1)]
    files = [*map(photo, sizes), *(photo((400, 300), subsampling=n) for n in range(3))]
    files += [photo((400, 300), exif=exif), picture("a", format="PNG")]
    expected = np.stack(extractor.submit(files).result())

    gpu = Extractor("default", cache=default_cache(), device="cuda", precision=precision)
    jobs = [gpu.submit(files * count) for count in (1, 7, 100)]
    jobs.append(gpu.submit(files[:1], urgent=True))
    no_tables = files[0].replace(b"\xff\xdb", b"\xff\xe5")
    bad = gpu.submit([files[0][:-999], b"", no_tables, files[0]])
    after = gpu.submit(files)
    gpu.close()
    assert [isinstance(result, InvalidError) for result in bad.result()] == [True] * 3 + [False]
    for job in [*jobs, after]:
        vectors = np.stack(job.result())
        assert cosines(vectors, np.resize(expected, vectors.shape)).min() > 0.98
