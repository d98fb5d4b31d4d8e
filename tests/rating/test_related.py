import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse.csgraph import connected_components

from rankjudge.core.records import Item
from rankjudge.core.related import linked, numbered, related


@given(arrays(int, (3, 12), elements=st.integers(0, 11)))
def test_linked_groups_are_the_connected_components(keys):
    _, expected = connected_components((keys[:, :, None] == keys[:, None]).any(axis=0))
    assert linked(*(numbered(key.tolist()) for key in keys)).tolist() == expected.tolist()


def test_items_are_related_through_documents_twins_and_bases_but_not_by_a_like_id():
    items = [
        Item("1", (), document_id="2", twin_id="t"),
        Item("2", (), document_id="5", twin_id="t"),
        Item("3", (), document_id="4"),
        Item("planted", (), base_id="3"),
        Item("4", ()),
    ]
    assert related(items).tolist() == [0, 0, 1, 1, 2]
    assert related(items, ["", "", "text", "", "text"]).tolist() == [0, 0, 1, 1, 1]
    assert not np.size(related([]))
