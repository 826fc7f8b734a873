import pytest

from rollsure.diagnosis.images import classify

PULL = 'failed to pull and unpack image "{0}": failed to resolve reference "{0}": '
MESSAGES = {
    "{0}: not found": "ImageNotFound",
    "reading manifest 9 in {0}: manifest unknown": "ImageNotFound",
    "no match for platform in manifest: not found": "ImageNotFound",
    "unexpected status from HEAD request to https://r.test/v2/x: 403 Forbidden": "ImagePullDenied",
    "pull access denied, repository does not exist or may require authorization": "ImagePullDenied",
    "429 Too Many Requests - Server message: toomanyrequests": "ImagePullFailing",
    "failed to authorize: failed to fetch token: unexpected status: 503": "ImagePullFailing",
    "dial tcp: lookup r.test: no such host": "ImagePullFailing",
    "dial tcp 10.0.0.1:443: i/o timeout": "ImagePullFailing",
    "(mirror: not found): pull QPS exceeded": "ImagePullFailing",
    "failed to extract layer sha256:1: content digest sha256:2: not found": "ImagePullFailing",
    "something that no registry has said yet": "ImagePullFailing",
}


@pytest.mark.parametrize("image", ["r.test/web:9", "r.test/denied/timeout:notfound", "notfound:1"])
@pytest.mark.parametrize("message", MESSAGES)
def test_a_registrys_words_decide_and_the_images_name_does_not(message, image):
    assert classify((PULL + message).format(image), image) == MESSAGES[message]
