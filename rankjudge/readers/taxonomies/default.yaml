# Judges may name the failure types by the letters A to G, in this order.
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
