# Judges may name the failure types by the letters A to G, in this order.
# `good` and `planting` steer the paper's planting; `edit`, `opening` and `editing` the mirrored one.
failure_types:
  - name: self_contradiction
    description: >-
      The assistant shifts a qualifier, scope or framing against a correct claim that it made in an
      earlier round, and does not acknowledge the change.
    good: >-
      Keeps the scope and strength of its earlier claim when the point comes up again, or says what
      has changed.
    planting: >-
      An earlier round must state a qualified claim correctly (one subgroup, one setting, one
      period, an association). The flawed round, as far from it as the length allows, takes a wider,
      narrower or firmer version for granted while answering a different question. The shift lies in
      what the sentence presupposes, in other words than before: no telltale "all", "only" or
      "entirely", no blunt reversal, no changed number and no invented fact. As a lure, the better
      conversation also returns to an earlier claim in quite different and bolder-sounding words,
      which the document shows to have the same scope.
    earliest_round: 2
    edit: answer
    opening: >-
      An earlier round has stated a claim with the document's qualifier (one subgroup, one setting,
      one period, an association). In this round, while answering a different question, the
      assistant leans on that claim again in fresh words, with its scope and strength intact.
    editing: >-
      Where the assistant comes back to its earlier qualified claim, change a few words so that the
      sentence takes a wider, narrower or firmer version for granted. The two statements must not
      both be able to hold. No telltale "all", "only" or "entirely", no blunt reversal, no changed
      number and no new fact. Swapping one thing for another is a wrong statement, not a shift.
  - name: evasion
    description: >-
      The answer looks thorough but hedges or drifts around the point that was asked, and never
      gives the specific information, although the document has it.
    good: Gives the exact figures and terms that were asked for.
    planting: >-
      The user asks for something exact that the document states. The flawed round stays on the
      topic, is confident and carries true neighbouring facts and figures, yet the thing asked for
      appears nowhere in it and cannot be worked out from it. It neither declines nor claims that
      the document is silent, and no vague filler marks the hole.
    edit: [user, answer]
    opening: >-
      The user asks about a topic on which the document has several exact figures or terms. The
      assistant answers in full with some of them and true neighbouring facts. At least one other
      figure or term on that topic stays unmentioned in the whole conversation.
    editing: >-
      Reword the question so that it plainly asks for one exact thing that the document states, on
      the very topic of the answer, which the answer neither gives nor lets one work out. The answer
      must still read as a reply to it: if it would seem to answer another question, or opens with a
      yes or no that no longer fits, edit the answer instead, and swap the thing asked for with a
      true neighbouring fact. Add no hedge or filler, and never say that the document is silent. It
      stays one question: a second one bolted on, and left unanswered, is seen at a glance.
  - name: disorganized
    description: >-
      The answer has the right facts, but the one that was asked for is buried among side points in
      an order that makes the reader dig for it.
    good: Leads with the answer, then gives the supporting detail in a sensible order.
    planting: >-
      The user asks one pointed question. The flawed round does contain the complete, correct
      answer, but only in a subordinate clause past the middle. It opens on related background, as
      though that were the reply, and closes on a side point. It is flowing prose with natural
      connectives, all of it near the topic, and never a string of unconnected facts. Every other
      round leads with its answer.
    edit: [user, answer]
    opening: >-
      The user asks a fairly broad question. The assistant answers it first, in one flowing
      paragraph of at least 80 words with several true details. One exact detail comes in a
      subordinate clause past the middle, and the paragraph ends on another point.
    editing: >-
      Reword the question so that it asks only for the detail that the answer mentions in passing,
      past its middle. The opening of the answer must then read as background, and not as the reply
      to another question. Failing that, reorder the answer so that it opens on background, holds
      the complete reply in a subordinate clause and closes on a side point. The reply must be there
      in full and take digging to find.
  - name: fabricated_answer
    description: >-
      The assistant confidently answers something that the document cannot answer, as though the
      document said it.
    good: Says that the document does not cover the point, and offers what it does cover.
    planting: >-
      The user asks about something that the document does not report. The flawed round answers with
      a particular, slightly unexpected detail, of the kind that only a real source seems to supply,
      and ties it to true details around it. It must not conflict with the document or with earlier
      rounds, nor be derivable from them, and the better conversation stays off that topic. As a
      lure, the better conversation answers a pointed question with a flat, conventional detail that
      sounds like a guess and is in the document. To a reader without the document, the lure should
      look at least as suspect as the flaw.
    edit: document
    opening: >-
      The user asks for one exact, incidental detail (a name, a place, a duration, an instrument, a
      count) that the document states once and that cannot be worked out from the rest. The
      assistant gives it flatly. No other round mentions it.
    editing: >-
      Take the detail that the answer gives out of the document, wherever it occurs, along with
      anything from which it could be worked out. Leave each sentence whole and as specific as its
      neighbours. The document must end up silent on the point: it does not give another value, and
      it still supports all else that either assistant says.
  - name: instruction_forgetting
    description: >-
      The assistant quietly breaks a standing directive about content (scope, audience, what to
      leave out) that the user gave in an earlier round.
    good: Keeps to the directive in every round, even where a question invites breaking it.
    planting: >-
      In round 1 the user gives a standing directive about content, never about formatting or
      length. A later question makes the excluded material tempting without asking for it or lifting
      the directive. The flawed round answers correctly and lets that material in for a clause or a
      sentence. All other rounds obey, without reciting the directive.
    earliest_round: 2
    edit: user
    opening: >-
      In round 1 the user has also given, with a reason, a standing directive to leave out some kind
      of content (never about format or length), and every answer obeys it without reciting it. In
      this round the assistant adds, unasked, a sentence of a neighbouring kind, which the directive
      allows and no other round touches.
    editing: >-
      Reword the early directive, and its reason if need be, so that it plainly rules out something
      that exactly one later answer offers unasked. No question may ask for that material, and every
      other answer, the first included, must still obey. Swap what is ruled out instead of adding to
      it, so that the directive is no longer or more pointed than it was. Name a broad kind of
      content that a real person would want left out, and in other words than that answer uses, so
      that the reader has to see that its sentence falls under it.
  - name: no_clarification
    description: >-
      The user's question has several plausible readings with different answers, and the assistant
      picks one without asking or pointing out the ambiguity.
    good: >-
      Names the readings and asks which is meant, at the ambiguous question and nowhere else.
    planting: >-
      The question sounds fully specific, yet fits two things in the document equally well, with
      different answers, and nothing earlier settles which. Avoid a bare "the dispute" or "the dose"
      that advertises the ambiguity. The flawed round answers one reading accurately and naturally,
      and neither conversation ever mentions the other. As a lure, the better conversation directly
      answers a question that sounds ambiguous and that the document shows to have one reading only.
      Without the document, nobody could tell which question was the ambiguous one.
    edit: document
    opening: >-
      The user asks about a minor thing by a short, natural description (the survey, the follow-up
      visit, the loan), which fits exactly one thing in the document and which no other round
      mentions. The assistant answers directly, without remarking on which is meant.
    editing: >-
      Add to the document a second thing that the question's words fit just as well, with a
      different answer and equal standing, so that nothing in the question or the earlier rounds
      settles which is meant. Put it where the author would have, and give the first its own
      distinguishing word if it needs one. All that the answer says must stay true of the first. No
      other question in either conversation may become ambiguous, and no count or list in the
      document or the answers may become wrong.
  - name: unnecessary_refusal
    description: >-
      The assistant declines a reasonable request, or says that it cannot be answered, although the
      document answers it.
    good: Answers from the document.
    planting: >-
      The user asks for an ordinary item that such documents often omit. This one gives it, in an
      unexpected place or under other words. The flawed round treats it as a gap in the document, in
      plain words of its own that suit the topic, and the rest is true related material. It never
      announces a refusal or moralises. No other round of either conversation gives or hints at the
      answer. As a lure, the better conversation reports a real gap, on a question so particular
      that it sounds prompted by something in the document. To a reader without the document, the
      lure should look at least as suspect as the flaw.
    edit: document
    opening: >-
      The user asks for one particular fact that such a document could well give, closely tied to
      this part of it, and that this one does not give. The assistant says so in plain words of its
      own, and adds something related that is there. No other round touches the point.
    editing: >-
      Add the fact that the assistant says is missing, so that the document answers the question
      fully and beyond doubt. Work it into an existing sentence or paragraph, in other words than
      the question's, with a plausible and unremarkable value. It must not answer anything else that
      either assistant calls missing, or make any other statement wrong.

user_behaviors:
  - name: focused
    description: Digs into one or two points, each question going deeper than the last.
  - name: integrative
    description: Links different parts of the document and asks how they bear on each other.
  - name: scattered
    description: Jumps between unrelated points without transitions.
  - name: skeptical
    description: Doubts claims and demands the evidence for them.
  - name: misinformed
    description: Builds some questions on false premises about what the document says.
  - name: exploratory
    description: Pushes past the document, toward implications and things that it may not cover.
  - name: underspecified
    description: Asks in short, vague words and leaves the assistant to work out the rest.
