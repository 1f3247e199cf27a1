"""The route for few columns: a packet of neighbouring queries walks a k-d tree together, one to a lane.

A box is measured exactly as a row is, and rounding is monotone, so no row is nearer than its box.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpu_kernels.backends.cpu.jit import aligned_empty, inlined, kernel, round_up
from gpu_kernels.backends.cpu.neighbors import shortlists
from gpu_kernels.backends.cpu.neighbors.kd_tree import LEAF, KdTree, build_tree
from gpu_kernels.backends.cpu.neighbors.search import (
    COUNT,
    DONE,
    OUTSIDE,
    ROUNDING_SLACK,
    UNITE,
    Finish,
    IndexedRows,
    SearchState,
    bound,
    eligible,
    finished,
    offer,
    own_label,
    precedes,
    reach,
)
from gpu_kernels.backends.cpu.neighbors.shortlists import GROUP, NO_KEY, Shortlists
from gpu_kernels.backends.cpu.neighbors.union_find import find
from gpu_kernels.backends.cpu.simd import (
    Vec,
    absolute,
    bits,
    first_lane,
    fma,
    full,
    item,
    lane_numbers,
    least,
    load,
    load_first,
    maximum,
    minimum,
    sqrt,
    store,
    where,
)
from gpu_kernels.backends.cpu.threads import PerThread, Threads
from gpu_kernels.backends.searches import ABSENT, MIXED, Report
from gpu_kernels.common import Array
from gpu_kernels.interface.neighbors import NO_ROW
from gpu_kernels.metrics import DistanceKernel, Reduction

_SQUARES, _ABSOLUTE = int(Reduction.SQUARES), int(Reduction.ABSOLUTE)
# A search for outsiders covers this many times the volume within its ceiling, which spares later ones.
_OVERREACH_VOLUME = 2.0
_STACK = 32  # deeper than any tree
_PACKET_NS, _COST_PER_COLUMN = 1500.0, 1.5  # A rough time: each column multiplies it.


class Traversal(NamedTuple):
    tree: KdTree
    reduction: int
    finish: Finish
    node_labels: Array  # the label that a node's present rows share, or MIXED, or ABSENT if it has none
    overreach: float  # times a ceiling


class Packet(NamedTuple):
    """One thread's scratch."""

    queries: Array  # (d, LEAF)
    reaches: Array
    labels: Array
    nodes: Array  # the stack of nodes yet to be visited
    gaps: Array  # (stack, LEAF): the reduced distance from each query to each of those
    reduced: Array  # from one query to the rows of a leaf
    floors: Array
    lists: Shortlists


class TreeWalk:
    def __init__(self, rows: Array, threads: Threads, distance_kernel: DistanceKernel) -> None:
        self._tree, self._threads, self._distance_kernel = build_tree(rows, threads), threads, distance_kernel
        self.order = self._tree.order
        self._packet = PerThread(partial(_new_packet, rows.shape[1]))

    def arrange(self, queries: Array) -> Array:
        return build_tree(queries, self._threads).order

    def run(
        self, table: IndexedRows, search: SearchState, source: Array, queries: Array, report: Report
    ) -> None:
        finish, n_features = (
            Finish(self._distance_kernel.root, float(self._distance_kernel.divisor)),
            source.shape[1],
        )
        node_labels = np.full(len(self._tree.boxes), ABSENT, np.int32)
        overreach = _OVERREACH_VOLUME ** (1 / n_features)
        walk = Traversal(self._tree, int(self._distance_kernel.reduction), finish, node_labels, overreach)
        _label_nodes(table.labels[: round_up(len(self.order), LEAF)], walk.node_labels)

        def task(start: int, stop: int) -> None:
            slots = range(start * LEAF, min(stop * LEAF, len(queries)))
            if len(search.positions):
                columns, places = self._tree.columns, search.positions[slots.start : slots.stop]
            else:
                rows = source.take(queries[slots.start : slots.stop], axis=0)
                columns, places = np.ascontiguousarray(rows.T, np.float64), np.arange(len(slots))
            _walk_packets(walk, table, search, slots.start, columns, places, self._packet.value)

        heap_length = 1 if search.goal == OUTSIDE else search.rows.shape[1]
        packet_ns = _PACKET_NS * _COST_PER_COLUMN**n_features * heap_length
        self._threads.run(task, -(-len(queries) // LEAF), packet_ns, report)


def _new_packet(n_features: int) -> Packet:
    length = shortlists.LENGTH
    vectors = aligned_empty((3 + 2 * length + _STACK + n_features, LEAF), np.float64)
    lists, stacked = vectors[3:], vectors[3 + 2 * length :]
    return Packet(
        queries=stacked[_STACK:],
        reaches=vectors[0],
        labels=np.empty(LEAF, np.int32),
        nodes=np.empty(_STACK, np.int64),
        gaps=stacked[:_STACK],
        reduced=vectors[1],
        floors=vectors[2],
        lists=Shortlists(lists[:length], lists[length : 2 * length].view(np.int64)),
    )


@kernel
def _label_nodes(labels: Array, node_labels: Array) -> None:
    first_leaf = len(node_labels) // 2
    for leaf in range(len(labels) // LEAF):
        node_labels[first_leaf + leaf] = _leaf_label(labels, leaf * LEAF)
    for node in range(first_leaf - 1, 0, -1):
        node_labels[node] = _shared_label(node_labels[2 * node], node_labels[2 * node + 1])


@inlined
def _leaf_label(labels: Array, first: int) -> int:
    values = load(labels, first, LEAF)
    present = bits(values != ABSENT)
    if not present:
        return ABSENT
    label: int = labels[first + first_lane(present)]
    return label if bits(values == label) == present else MIXED


@inlined
def _shared_label(left: int, right: int) -> int:
    return right if left == ABSENT else left if right in (left, np.int32(ABSENT)) else MIXED


@kernel
def _walk_packets(
    walk: Traversal,
    table: IndexedRows,
    search: SearchState,
    start: int,
    columns: Array,
    places: Array,
    packet: Packet,
) -> None:
    """The query in slot `start + i` is `columns[:, places[i]]`."""
    for offset in range(0, len(places), LEAF):
        first_slot, count = start + offset, min(LEAF, len(places) - offset)
        for lane in range(LEAF):
            slot = first_slot + min(lane, count - 1)
            packet.labels[lane] = own_label(table, search, slot)
            if search.goal == OUTSIDE:
                limit = item(table.ceilings, packet.labels[lane]) * walk.overreach
                shortlists.clear(packet.lists, lane, limit if lane < count else DONE)
                packet.floors[lane] = item(table.floors, item(search.positions, slot))
            else:
                packet.reaches[lane] = reach(walk.finish, search, slot) if lane < count else DONE
            for column in range(len(columns)):
                packet.queries[column, lane] = item(columns, (column, item(places, slot - start)))
        if search.goal == OUTSIDE:
            store(packet.reaches, 0, _reaches(walk.finish, load(packet.lists.distances, (0, 0), LEAF)))
        _walk(walk, table, search, first_slot, count, packet)
        if search.goal == OUTSIDE:
            _hand_over_lists(table, search, first_slot, count, packet)


@inlined
def _reaches(finish: Finish, bounds: Vec) -> Vec:
    """`reach`, for a vector."""
    distances = bounds * finish.divisor
    return (distances * absolute(distances) if finish.root else distances) * (1 + ROUNDING_SLACK)


@inlined
def _hand_over_lists(
    table: IndexedRows, search: SearchState, first_slot: int, count: int, packet: Packet
) -> None:
    """Threads may overwrite each other's ceilings, but any distance to an outsider is a valid one."""
    for lane in range(count):
        nearest = shortlists.hand_over(packet.lists, lane, search, first_slot + lane)
        label = np.uint32(packet.labels[lane])
        if nearest < table.ceilings[label]:
            table.ceilings[label] = nearest


@inlined
def _walk(
    walk: Traversal, table: IndexedRows, search: SearchState, first_slot: int, count: int, packet: Packet
) -> None:
    tree, first_leaf = walk.tree, len(walk.node_labels) // 2
    # Uniting needs each pair only once: from the later position.
    last_position = search.positions[first_slot + count - 1] if search.goal == UNITE else NO_ROW
    packet.nodes[0], height = 1, 1
    store(packet.gaps, (0, 0), full(0, LEAF, np.float64))
    while height:
        height -= 1
        node, gaps = item(packet.nodes, height), load(packet.gaps, (height, 0), LEAF)
        reaches = load(packet.reaches, 0, LEAF)
        lanes = bits(gaps <= reaches)
        if not lanes or item(tree.first_positions, node) > last_position:
            continue
        label = _merged_label(walk, table, node) if search.goal == UNITE else item(walk.node_labels, node)
        lanes &= bits(load(packet.labels, 0, LEAF) != label)
        if label == ABSENT or not lanes:
            continue
        is_close_call = not lanes & bits(gaps < reaches * (1 - 4 * ROUNDING_SLACK))
        if is_close_call and not _may_win_tie(walk, search, first_slot, lanes, node, height, packet):
            continue

        if node < first_leaf:
            _push_children(walk, node, first_lane(lanes), height, packet)
            height += 2
        elif search.goal == OUTSIDE:
            _shortlist_leaf(walk, table, lanes, tree.first_positions[node], packet)
        else:
            _visit_leaf(walk, table, search, first_slot, lanes, tree.first_positions[node], label, packet)
            if search.goal == UNITE:
                for lane in range(count):
                    packet.labels[lane] = own_label(table, search, first_slot + lane)


@inlined
def _merged_label(walk: Traversal, table: IndexedRows, node: int) -> int:
    """The root of a node's set. A node whose rows have been united is marked here, and then skipped."""
    label: int = walk.node_labels[node]
    if label != MIXED:
        return label if label == ABSENT else find(table.labels, label)
    if 2 * node >= len(walk.node_labels):
        first = walk.tree.first_positions[node]
        for position in range(first, first + LEAF):
            if table.labels[position] != ABSENT:
                find(table.labels, position)
        label = _leaf_label(table.labels, first)
    else:
        left, right = walk.node_labels[2 * node], walk.node_labels[2 * node + 1]
        label = _shared_label(
            find(table.labels, left) if left >= 0 else left,
            find(table.labels, right) if right >= 0 else right,
        )
    if label != MIXED:
        walk.node_labels[node] = label
    return label


@inlined
def _may_win_tie(
    walk: Traversal, search: SearchState, first_slot: int, lanes: int, node: int, height: int, packet: Packet
) -> bool:
    """Without this test, each of many copies of a row would visit all the others."""
    while lanes:
        lane, lanes = first_lane(lanes), lanes & (lanes - 1)
        distance, row = finished(walk.finish, packet.gaps[height, lane]), walk.tree.lowest_rows[node]
        if search.goal == OUTSIDE:
            if shortlists.would_take(packet.lists, lane, distance, row):
                return True
        elif precedes(distance, row, search, first_slot + lane, 0):
            return True
    return False


@inlined
def _push_children(walk: Traversal, node: int, leader: int, height: int, packet: Packet) -> None:
    """The child nearer to the leading lane goes on top."""
    left, right = _box_gaps(walk, 2 * node, packet), _box_gaps(walk, 2 * node + 1, packet)
    is_right_first = bits(right < left) >> leader & 1
    if walk.tree.lowest_rows[2 * node + 1] < walk.tree.lowest_rows[2 * node]:
        is_right_first = bits(right <= left) >> leader & 1
    left_place, right_place = height + 1 - is_right_first, height + is_right_first
    packet.nodes[left_place], packet.nodes[right_place] = 2 * node, 2 * node + 1
    store(packet.gaps, (left_place, 0), left)
    store(packet.gaps, (right_place, 0), right)


@inlined
def _box_gaps(walk: Traversal, node: int, packet: Packet) -> Vec:
    reduced = full(0, LEAF, np.float64)
    for column in range(len(packet.queries)):
        values = load(packet.queries, (column, 0), LEAF)
        low, high = item(walk.tree.boxes, (node, 0, column)), item(walk.tree.boxes, (node, 1, column))
        reduced = _accumulate(walk.reduction, reduced, values - minimum(maximum(values, low), high))
    return reduced


@inlined
def _accumulate(reduction: int, reduced: Vec, gaps: Vec) -> Vec:
    if reduction == _SQUARES:
        return fma(gaps, gaps, reduced)
    return reduced + absolute(gaps) if reduction == _ABSOLUTE else maximum(reduced, absolute(gaps))


@inlined
def _reduce_to_leaf(walk: Traversal, first: int, lane: int, packet: Packet) -> Vec:
    reduced = full(0, LEAF, np.float64)
    for column in range(len(packet.queries)):
        gaps = load(walk.tree.columns, (column, first), LEAF) - item(packet.queries, (column, lane))
        reduced = _accumulate(walk.reduction, reduced, gaps)
    return reduced


@inlined
def _shortlist_leaf(walk: Traversal, table: IndexedRows, lanes: int, first: int, packet: Packet) -> None:
    """A row that one lane wants is offered to that lane's whole group."""
    while lanes:
        start, wanted = first_lane(lanes) & -GROUP, 0
        while lanes & (1 << start + GROUP) - 1:
            lane, lanes = first_lane(lanes), lanes & (lanes - 1)
            reduced, own = _reduce_to_leaf(walk, first, lane, packet), item(packet.labels, lane)
            wanted |= bits(reduced <= item(packet.reaches, lane)) & eligible(table, own, first, reduced)
        group = shortlists.load_group(packet.lists, start)
        while wanted:
            position, wanted = first + first_lane(wanted), wanted & (wanted - 1)
            group = shortlists.with_entry(group, _entry(walk, table, position, start, packet))
        shortlists.store_group(packet.lists, start, group)
        store(packet.reaches, start, _reaches(walk.finish, group[0][0]))


@inlined
def _entry(
    walk: Traversal, table: IndexedRows, position: int, start: int, packet: Packet
) -> shortlists.Entry:
    """One row, as the lanes from `start` on would list it."""
    distances = full(0, GROUP, np.float64)
    for column in range(len(packet.queries)):
        gaps = load(packet.queries, (column, start), GROUP) - item(walk.tree.columns, (column, position))
        distances = _accumulate(walk.reduction, distances, gaps)
    distances = sqrt(distances) if walk.finish.root else distances
    distances = distances if walk.finish.divisor == 1 else distances / walk.finish.divisor
    distances = maximum(distances, maximum(load(packet.floors, start, GROUP), item(table.floors, position)))
    keys = full(item(table.order, position) << 32 | position, GROUP, np.int64)
    is_inside = load(packet.labels, start, GROUP) == item(table.labels, position)
    return where(is_inside, np.inf, distances), where(is_inside, NO_KEY, keys)


@inlined
def _visit_leaf(
    walk: Traversal,
    table: IndexedRows,
    search: SearchState,
    first_slot: int,
    lanes: int,
    first: int,
    label: int,
    packet: Packet,
) -> None:
    while lanes:
        lane, lanes = first_lane(lanes), lanes & (lanes - 1)
        slot, own = first_slot + lane, item(packet.labels, lane)
        is_one_set = search.goal == UNITE and label != MIXED
        if search.goal == UNITE:
            own = own_label(table, search, slot)
            if is_one_set and own == find(table.labels, label):
                continue
        reduced = _reduce_to_leaf(walk, first, lane, packet)
        wanted = bits(reduced <= item(packet.reaches, lane)) & eligible(table, own, first, reduced)
        store(packet.reduced, 0, reduced)
        while wanted:
            chosen = first_lane(wanted)
            if search.goal not in (COUNT, UNITE) and wanted & (wanted - 1):
                chosen = _least_of(reduced, wanted)  # Nearest first, so that the bound falls at once.
            distance = finished(walk.finish, item(packet.reduced, chosen))
            offer(table, search, slot, first + chosen, distance)
            wanted &= ~(1 << chosen)
            packet.reaches[lane] = new_reach = reach(walk.finish, search, slot)
            wanted &= bits(reduced <= new_reach)
            if wanted and distance == bound(search, slot):  # Of the rows as far away, only lower ones count.
                rows = load_first(table.order, first, LEAF, min(LEAF, len(table.order) - first))
                wanted &= bits(
                    (reduced < item(packet.reduced, chosen)) | (rows < item(search.rows, (slot, 0)))
                )


@inlined
def _least_of(values: Vec, mask: int) -> int:
    is_masked = ((full(1, LEAF, np.int32) << lane_numbers(values)) & mask) != 0
    lane: int = first_lane(bits(values == least(where(is_masked, values, np.inf))) & mask)
    return lane
