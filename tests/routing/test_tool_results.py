from plugbay_host.routing.tool_results import read_result


def test_a_result_too_deep_for_json_is_a_failure_and_no_exception():
    value = []
    for _ in range(500):
        value = [value]
    for returned in (value, {"content": value}, [True, value]):
        result = read_result(returned)
        assert not result.success and "nested too deeply" in result.text
