"""As a pod has it: a token mount and the service variables. And outside a cluster, a kubeconfig."""

import base64
import json
import os
import shutil
import sys

import pytest

from tests.lab import objects as o
from tests.lab import pki
from tests.lab.job import COMMAND, DRIVEN, in_pod
from tests.lab.proxy import Proxy, relay


def start_as_pod(site, mount, host, port, **env):
    service = {"KUBERNETES_SERVICE_HOST": host, "KUBERNETES_SERVICE_PORT": port}
    return site.start(command=(*in_pod(mount), *COMMAND), KUBECONFIG=None, **service, **env)


@pytest.fixture
def account(plane, mount):
    account = plane.account()
    (mount / "token").write_text(account.token + "\n")
    shutil.copy(plane.certificates.ca, mount / "ca.crt")
    return account


def test_a_pods_mount_and_variables_are_enough_and_proxies_are_ignored(
    site, plane, install, mount, account, proxy, ns
):
    install.open_gate()
    site.payload(o.configmap("c", ns))
    proxies = dict.fromkeys(["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "HTTP_PROXY"], proxy.url)
    job = start_as_pod(
        site, mount, "127.0.0.1", plane.port, ZTP_GATE=None, ZTP_LOG_LEVEL="debug", **proxies
    ).exits(0)
    assert job.states == {"c": "Created"}
    assert plane.requests_by(account)
    assert account.token not in job.log


def test_a_pod_does_not_import_the_kubeconfig_reader(site, plane, mount, account, ns):
    site.payload(o.configmap("c", ns))
    job = start_as_pod(site, mount, "127.0.0.1", plane.port, PYTHONPROFILEIMPORTTIME="1").exits(0)
    imported = {line.rpartition("|")[2].strip() for line in job.said("import time:")}
    assert "kubernetes.client.rest" in imported
    assert not imported & {"kubernetes.config", "oauthlib", "pydantic", "requests"}


def test_an_ipv6_service_host(site, plane, mount, account, ns):
    site.payload(o.configmap("c", ns))
    try:
        server = Proxy(plane, "::1")
    except OSError:
        pytest.skip("this system has no IPv6 loopback")
    with server:
        assert (
            f"https://[::1]:{server.port}" in start_as_pod(site, mount, "::1", server.port).exits(0).lines[0]
        )


def test_a_replaced_token_is_read_on_401(site, plane, api, mount, account, proxy):
    site.payload(o.configmap("c", late := o.unique("late")))
    job = start_as_pod(site, mount, "127.0.0.1", proxy.port)
    job.reaches("NamespaceMissing")

    def revoked(proxy, request):
        if account.token in request.headers["Authorization"]:
            request.headers.replace_header("Authorization", "Bearer revoked")
        relay(proxy, request)

    proxy.choose = lambda _: revoked
    proxy.cut_connections()
    job.logs("Unauthorized")
    successor = plane.account()
    (mount / "token").write_text(successor.token)
    api.create(o.namespace(late))
    assert job.wait(patience=40) == 0  # before the periodic re-read could have done it
    assert plane.requests_by(successor)


def test_a_replaced_ca_is_picked_up_and_nothing_is_sent_before(
    site, plane, api, mount, account, proxy, tmp_path_factory
):
    site.payload(o.configmap("c", late := o.unique("late")))
    job = start_as_pod(site, mount, "127.0.0.1", proxy.port)
    job.reaches("NamespaceMissing")
    proxy.use(renewed := pki.issue(tmp_path_factory.mktemp("pki"), "renewed"))
    api.create(o.namespace(late))
    job.logs("ServerUnreachable", naming="certificate verify failed")
    assert not api.get(o.configmap("c", late))
    shutil.copy(renewed.ca, mount / "ca.crt")
    job.exits(0)


def test_a_pod_without_its_account_says_so(site, plane, mount):
    assert "has no readable token" in start_as_pod(site, mount, "127.0.0.1", plane.port).exits(1).log


def test_the_kubeconfig_and_context_flags_pick_the_server(site, plane, proxy, ns):
    site.payload(o.configmap("c", ns))
    path = plane.kubeconfig(plane.account().token)
    config = json.loads(path.read_text())
    config["clusters"].append(
        {"name": "other", "cluster": config["clusters"][0]["cluster"] | {"server": proxy.url}}
    )
    config["contexts"].append({"name": "other", "context": {"cluster": "other", "user": "lab"}})
    path.write_text(json.dumps(config))
    job = site.start("--kubeconfig", path, "--context", "other", KUBECONFIG="/nonexistent").exits(0)
    assert proxy.url in job.lines[0]
    assert "nonesuch" in site.start("--kubeconfig", path, "--context", "nonesuch").exits(1).log


def test_nothing_unpacked_from_a_kubeconfig_is_left_behind(site, plane, tmp_path):
    site.payload()
    path = plane.kubeconfig(plane.account().token)
    config = json.loads(path.read_text())
    embedded = base64.b64encode(plane.certificates.ca.read_bytes()).decode()
    config["clusters"][0]["cluster"] = {"server": plane.url, "certificate-authority-data": embedded}
    path.write_text(json.dumps(config))
    job = site.start(KUBECONFIG=path, TMPDIR=tmp_path, ZTP_SUCCESS_DELAY="1h")
    job.reaches("AllSucceeded")
    assert list(tmp_path.iterdir())
    job.process.terminate()
    job.exits(0)
    assert list(tmp_path.iterdir()) == []


def test_tls_verification_cannot_be_turned_off(site, plane, proxy):
    path = plane.kubeconfig("token", proxy.url)
    config = json.loads(path.read_text())
    config["clusters"][0]["cluster"] = {"server": proxy.url, "insecure-skip-tls-verify": True}
    path.write_text(json.dumps(config))
    assert site.start(KUBECONFIG=path).exits(1).said("insecure-skip-tls-verify")
    assert proxy.seen == []


def test_a_malformed_setting_stops_it_before_any_request(site, proxy):
    job = site.start(via=proxy, ZTP_TIMEOUT="30", ZTP_MAX_WORKERS="many").exits(1)
    assert job.said("ZTP_TIMEOUT takes a duration")
    assert job.said("ZTP_MAX_WORKERS takes a whole number")
    assert "BadConfiguration" in job.termination_message
    assert proxy.seen == []


def test_an_unknown_variable_is_a_warning(site):
    site.payload()
    assert site.start(ZTP_TIMOUT="1s").exits(0).said("WARNING", "ZTP_TIMOUT", "did you mean ZTP_TIMEOUT")


def kubeconfig_with(plane, user=None, **cluster):
    path = plane.kubeconfig(plane.account().token)
    config = json.loads(path.read_text())
    config["clusters"][0]["cluster"] |= {key.replace("_", "-"): value for key, value in cluster.items()}
    config["users"][0]["user"] = config["users"][0]["user"] if user is None else user
    path.write_text(json.dumps(config))
    return path


def plugin(*command):
    return {
        "exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": command[0], "args": command[1:]}
    }


@pytest.mark.parametrize(
    ("user", "cluster", "words"),
    [
        ({"token": "t", "as": "somebody"}, {}, "sets as, but impersonation is not supported"),
        ({"token": "t", "as-groups": ["some"]}, {}, "sets as-groups"),
        (plugin("false"), {}, "exec plugin that failed"),
        (plugin("/nonexistent"), {}, "exec plugin that failed"),
        ({"auth-provider": {"name": "azure"}}, {}, "no usable credentials"),
        ({"tokenFile": "/nonexistent"}, {}, "/nonexistent"),
        (None, {"proxy_url": "socks5://127.0.0.1:1"}, "a SOCKS proxy is not supported"),
    ],
)
def test_what_the_library_would_misread_is_refused(site, plane, proxy, user, cluster, words):
    job = site.start(KUBECONFIG=kubeconfig_with(plane, user, server=proxy.url, **cluster)).exits(1)
    assert job.said("BadConfiguration", words)
    assert proxy.seen == []


NO_TEMPORARY_FOLDER = """
import tempfile
from ztp_apply.cli import main
tempfile._candidate_tempdir_list = lambda: ["/nonexistent"]
main()
"""


def test_embedded_certificates_without_a_temporary_folder(site, plane):
    embedded = base64.b64encode(plane.certificates.ca.read_bytes()).decode()
    path = kubeconfig_with(plane, certificate_authority_data=embedded)
    job = site.start(KUBECONFIG=path, command=(sys.executable, "-c", NO_TEMPORARY_FOLDER)).exits(1)
    assert job.said("need a writable temporary folder")


def test_a_certificate_that_is_no_root_can_be_the_anchor(site, plane):
    site.payload()
    site.start(KUBECONFIG=kubeconfig_with(plane, certificate_authority=str(plane.certificates.cert))).exits(0)


@pytest.mark.parametrize("ending", ["Interrupted", "TimedOut"])
def test_a_plugin_that_hangs_does_not_outlast_the_run(site, plane, tmp_path, ending):
    os.mkfifo(pipe := tmp_path / "pipe")
    kubeconfig = kubeconfig_with(plane, plugin("cat", str(pipe)))
    job = site.start(KUBECONFIG=kubeconfig, command=DRIVEN, ZTP_TIMEOUT="1h")
    with pipe.open("w"):  # opens once the plugin runs, and closing it ends the plugin
        job.process.terminate() if ending == "Interrupted" else job.advance(3600)
        assert job.exits(1).said(ending)


def test_an_expired_oidc_token_is_refreshed(site, plane, proxy):
    def encoded(value):
        return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")

    def answer(value):
        return lambda _, request: request.reply(200, json.dumps(value).encode())

    renewed = {"id_token": plane.account().token, "access_token": "unused", "refresh_token": "next"}
    proxy.inject("openid-configuration", answer({"token_endpoint": f"{proxy.url}/token"}))
    proxy.inject("^POST /token", answer(renewed))
    provider = {
        "id-token": f"{encoded({})}.{encoded({'exp': 1})}.{encoded({})}",
        "idp-issuer-url": proxy.url,
        "idp-certificate-authority": str(plane.certificates.ca),
        **dict.fromkeys(["client-id", "client-secret", "refresh-token"], "lab"),
    }
    site.payload()
    site.start(
        KUBECONFIG=kubeconfig_with(plane, {"auth-provider": {"name": "oidc", "config": provider}})
    ).exits(0)
