from prometheus_client.parser import text_string_to_metric_families

from tests.support.shop import Api


def families(service):
    response = Api(service.url, service.admin_token).get("/metrics")
    assert response.status_code == 200, response.text
    return list(text_string_to_metric_families(response.text))


def metric(service, name, **labels):
    """The sum of the samples that have these labels."""
    samples = (sample for family in families(service) for sample in family.samples)
    return sum(
        each.value for each in samples if each.name == f"tillwatch_{name}" and labels.items() <= each.labels.items()
    )
