"""Reading what the scripted model was sent."""


def said(request):
    return "\n".join(str(message["content"]) for message in request["messages"])


def offered(request):
    return {tool["function"]["name"]: tool["function"] for tool in request.get("tools", ())}


def tool_answer(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"][-1]


def texts(outcome):
    assert outcome.error is None
    return [reply["processed_plain_text"] for reply in outcome.replies]
