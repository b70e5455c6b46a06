import chainer_tb

import chainer
import numpy as np
import pytest

from tests.support.reported import written

pytestmark = pytest.mark.skipif(not chainer.backends.cuda.available, reason="needs CuPy and a GPU")


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("kind", [chainer_tb.Image, chainer_tb.Histogram, chainer_tb.Audio])
def test_a_cupy_array_gives_what_a_numpy_array_gives(kind, dtype):
    data = np.random.RandomState(0).rand(2, 5000).astype(dtype)
    host, device = (written(kind(x)) for x in (data, chainer.backends.cuda.to_gpu(data)))
    assert (host.image, host.audio) == (device.image, device.audio)
    assert (host.histo.bucket, host.histo.bucket_limit) == (
        device.histo.bucket,
        device.histo.bucket_limit,
    )
