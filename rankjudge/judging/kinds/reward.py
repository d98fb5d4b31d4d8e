"""A reward model as a judge: it gives each conversation a score."""

from rankjudge.core.conversations import Conversation, Message, conversation, last_exchange
from rankjudge.core.records import Answer, Judgment
from rankjudge.judging.kinds.base import OneJudge, measured
from rankjudge.judging.protocols import Question
from rankjudge.models.caller import Caller
from rankjudge.models.chat import Request


class RewardModel(OneJudge):
    form = "score"

    async def _answer(self, question: Question, caller: Caller) -> Judgment:
        document = self.judge.document(question.item.context)
        reply = await caller.ask(self.judge, Request(_shown(question.conversations[0], document)))
        if reply.outcome == "truncated" or reply.outcome == "error":
            return measured(Judgment(reply.outcome, error=reply.error), question, [reply])
        score = float(reply.text)
        answer = Answer(score=score, passed=self.judge.passes(score))
        return measured(Judgment("ok", answer, form="score"), question, [reply])


def _shown(messages: Conversation, document: str) -> Conversation:
    """Few reward models were trained with tool calls, or with a system prompt for the document."""
    if any(message["role"] == "tool" or "tool_calls" in message for message in messages):
        before, answer = last_exchange(messages)
        messages = conversation([before], [answer])
    if not document:
        return messages
    opening = f"<document>\n{document}\n</document>\n\n{messages[0]['content']}"
    return [Message(role=messages[0]["role"], content=opening), *messages[1:]]
