from authoring import reference
from plugbay_host.chat.messages import read_message
from plugbay_host.routing.hook_points import built_in_points
from plugbay_sdk import shapes
from plugbay_sdk.capabilities import CAPABILITIES
from plugbay_sdk.payloads import PAYLOADS


def test_the_reference_is_current():
    written = reference.PAGE.read_text(encoding="utf-8")
    assert written == reference.render(), "Run: python tests/authoring/reference.py"


def test_the_reference_has_every_capability_that_a_manifest_can_request():
    page = reference.render()
    assert [name for name, each in CAPABILITIES.items() if each.needs_declaration and name not in page] == []


def test_every_hook_point_has_a_payload_type_with_its_keys():
    typed = {hook: set(shape.__annotations__) for hook, shape in PAYLOADS.items()}
    assert typed == {point.name: {"hook_name", *point.payload} for point in built_in_points(1) if point.fired}


def test_the_message_shape_has_the_keys_that_the_host_gives():
    segments = [{"type": "at", "data": "1"}, {"type": "reply", "data": "2"}, {"type": "image", "hash": "h"}]
    info = {"user_info": {"user_id": "1", "user_nickname": "n"}, "group_info": {"group_id": "2"}}
    message = read_message(
        {"message_id": "1", "platform": "p", "message_info": info, "raw_message": segments}
    )
    info, (at, reply, image) = message["message_info"], message["raw_message"]
    for shape, value in [
        (shapes.Message, message),
        (shapes.MessageInfo, info),
        (shapes.UserInfo, info["user_info"]),
        (shapes.GroupInfo, info["group_info"]),
        (shapes.Mention, at["data"]),
        (shapes.Quote, reply["data"]),
        (shapes.MediaSegment, image),
    ]:
        assert shape.__required_keys__ <= value.keys() <= shape.__annotations__.keys(), shape
