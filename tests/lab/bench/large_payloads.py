"""Payloads near the documented limits, each hard on memory in its own way."""

import base64
import json
from functools import partial
from random import Random

from tests.lab import objects as o


def _write(folder, objects):
    (folder / "payload.yaml").write_text(o.to_yaml(*objects))


def _write_json(folder, objects):
    for index, obj in enumerate(objects):
        (folder / f"{index:05}.json").write_text(json.dumps(obj, ensure_ascii=False), encoding="utf-8")


def _pem(label, random, size):
    text = base64.b64encode(random.randbytes(size)).decode()
    lines = [text[start : start + 64] for start in range(0, len(text), 64)]
    return "\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----", ""])


def tls_secret(name, namespace, random):
    pems = {"tls.crt": _pem("CERTIFICATE", random, 900), "tls.key": _pem("PRIVATE KEY", random, 1217)}
    data = {key: base64.b64encode(pem.encode()).decode() for key, pem in pems.items()}
    return o.obj("v1", "Secret", name, namespace, type="kubernetes.io/tls", data=data)


def binary_secrets(folder, namespace, group, count):
    random = Random(0)
    blobs = (base64.b64encode(random.randbytes(760_000)).decode() for _ in range(count))
    _write(folder, (o.obj("v1", "Secret", f"s{n}", namespace, data={"blob": b}) for n, b in enumerate(blobs)))


def tls_secrets(folder, namespace, group):
    random = Random(0)
    _write(folder, (tls_secret(f"s{n}", namespace, random) for n in range(8000)))


def cyrillic_configmaps(folder, namespace, group):
    text = "".join(map(chr, range(0x430, 0x450))) * 15_360  # 960 KiB
    _write_json(folder, (o.configmap(f"c{n}", namespace, data={"text": text}) for n in range(32)))


def wide_resources(folder, namespace, group):
    values = ",".join(f"{chr(97 + n % 26)}{n % 997:03}" for n in range(190_000))
    for n in range(32):
        head = o.to_yaml(o.obj(f"{group}/v1", "Widget", f"w{n}", namespace))
        (folder / f"{n:02}.yaml").write_text(f"{head}spec:\n  values: [{values}]\n")


def emoji_lists(folder, namespace, group, lists):
    """One emoji makes Python keep a whole text at four bytes per character."""
    data = {"text": "\U0001f4e1" + "x" * 1150}
    items = [o.configmap(f"c{n}", namespace, data=data) for n in range(24_900)]
    _write_json(
        folder, ({"apiVersion": "v1", "kind": "List", "items": items[n::lists]} for n in range(lists))
    )


# Each writes its files into a folder: function(folder, namespace, group). Widgets are of `group`/v1.
LARGE_PAYLOADS = {
    "6 binary Secrets of 760 kB": partial(binary_secrets, count=6),
    "31 binary Secrets of 760 kB": partial(binary_secrets, count=31),
    "8,000 TLS Secrets": tls_secrets,
    "30 MiB of Cyrillic ConfigMaps": cyrillic_configmaps,
    "32 resources of 190,000 values": wide_resources,
    "4 JSON Lists of 6,225 with emoji": partial(emoji_lists, lists=4),
    "a JSON List of 24,900 with emoji": partial(emoji_lists, lists=1),
}
REFUSED = {"a JSON List of 24,900 with emoji"}  # past the limit on one document, so the Job exits 1
