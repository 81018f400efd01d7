import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from plugbay_host.models import items
from plugbay_host.models.items import from_prompt, to_messages
from plugbay_host.models.parts import BadItems
from plugbay_host.models.tool_calls import tool_option
from plugbay_host.models.validation import validate_items, validate_output

CALL = {"id": "c1", "function": {"name": "f", "arguments": {"a": 1}}}
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": ["看", ["png", "AAAA"]]},
    {"role": "assistant", "content": "One moment.", "tool_calls": [CALL], "reasoning_content": "hm"},
    {"role": "tool", "content": "2", "tool_call_id": "c1"},
    {"role": "assistant", "content": "Two."},
    {"role": "assistant", "content": "Anything else?"},
]


def test_messages_survive_the_item_form():
    made = from_prompt(MESSAGES)
    assert validate_items(made, planner=True) == made
    assert to_messages(made) == MESSAGES


@pytest.mark.parametrize(
    "image",
    [
        ("PNG", "AAAA"),
        [["png", "AAAA"]],
        {"type": "image", "image_format": "png", "image_base64": "AAAA"},
        {"type": "input_image", "image_url": "data:image/png;base64,AAAA"},
        [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}],
    ],
)
def test_every_form_of_an_image(image):
    assert to_messages(from_prompt([{"role": "user", "content": image}]))[0]["content"] == [["png", "AAAA"]]


def test_flat_calls_and_json_arguments():
    call = {"call_id": "c1", "func_name": "f", "args": '{"a": 1}'}
    assert items.to_tool_calls(from_prompt([{"role": "assistant", "tool_calls": [call]}])) == [CALL]


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("text", "should be a dict"),
        ({"role": "robot", "content": "x"}, "role should be"),
        ({"role": "tool", "content": "x", "tool_call_id": "c9"}, "earlier call"),
        (
            {"role": "user", "content": {"type": "image_url", "image_url": "http://example.com/a"}},
            "data:image",
        ),
        ({"role": "user", "content": [["bmp", "AAAA"]]}, "not 'bmp'"),
        ({"role": "assistant", "tool_calls": [CALL, CALL]}, "of its own"),
        ({"role": "assistant", "tool_calls": [{"id": "c", "name": "f", "args": "[" * 9999}]}, "JSON object"),
    ],
)
def test_a_bad_message_is_named(message, cause):
    with pytest.raises(BadItems, match=f"message 1: .*{cause}"):
        from_prompt([MESSAGES[0], message])


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda made: made.append(made[0]), "item_id .* twice"),
        (lambda made: made.pop(5), "no output"),
        (lambda made: made.pop(4), "follows its call"),
        (lambda made: made.append(items.call_output(made[4], "again")), "follows its call"),
        (lambda made: made[5]["meta"].update(logical_turn_id="other"), "follows its call"),
        (lambda made: made[4]["meta"].update(logical_turn_id=None), "needs a logical_turn_id"),
        (lambda made: made.pop(1), "user item"),
        (lambda made: made[0]["meta"].update(timestamp="noon"), "timestamp"),
        (lambda made: made[0]["parts"][0].update(text=""), "empty"),
        (lambda made: made[2].update(representation="summary"), "empty"),
    ],
)
def test_a_bad_edit_is_refused(spoil, cause):
    made = from_prompt(MESSAGES)
    spoil(made)
    with pytest.raises(BadItems, match=cause):
        validate_items(made, planner=True)


def test_output_holds_only_what_a_model_says():
    made = from_prompt(MESSAGES)
    assert validate_output(made[2:5]) == made[2:5]
    with pytest.raises(BadItems, match="UserMessageItem"):
        validate_output(made[1:5])


@pytest.mark.parametrize(
    "parameters",
    [
        {"type": "object", "properties": {"a": {"type": "string", "description": "A"}}, "required": ["a"]},
        {"a": {"type": "string", "description": "A", "required": True}},
        [{"name": "a", "type": "string", "description": "A", "required": True}],
    ],
)
def test_every_form_of_a_tool(parameters):
    made = tool_option({"name": "f", "parameters": parameters})
    assert made["function"]["parameters"]["properties"] == {"a": {"type": "string", "description": "A"}}
    assert made["function"]["parameters"]["required"] == ["a"]
    assert tool_option(made) == made


WORDS = st.sampled_from(
    [
        "role",
        "user",
        "assistant",
        "tool",
        "content",
        "tool_calls",
        "type",
        "text",
        "image",
        "png",
        "id",
        "name",
        "",
    ]
)
ANYTHING = st.recursive(
    st.none() | st.integers() | WORDS,
    lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(role=WORDS, content=ANYTHING, calls=ANYTHING)
def test_any_prompt_is_converted_or_refused(role, content, calls):
    try:
        made = from_prompt([{"role": role, "content": content, "tool_calls": calls}])
    except BadItems:
        return
    assert to_messages(from_prompt(to_messages(made))) == to_messages(made)
