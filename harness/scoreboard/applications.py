"""More families, each of which stands for one kind of real program. They are written as those of shapes.py are."""

from __future__ import annotations

import math
from collections import OrderedDict, deque
from random import Random

from shapes import healthy, leaking, losses
from simulated import Program


def regrow(program: Program, before: int, size: int, caller: int = 0) -> int:
    """Replaces a buffer as `torch.cat` does, so the new one exists before the old one goes."""
    new = program.get(size, caller=caller)
    program.free(before)
    return new


def generate(program: Program, random: Random, length: int, keeps_one: bool) -> None:
    layers, usual = random.randint(2, 8), random.randint(4, max(5, length // 25))
    cache, tokens, left = list[int](), 0, 0
    for _ in program.steps(length):
        if left == 0:
            program.free(*cache[keeps_one:])
            tokens, left = random.randint(5, 50), random.randint(2, 2 * usual - 2)
            cache = [program.get(program.size * tokens) for _ in range(layers)]
        tokens, left = tokens + 1, left - 1
        cache = [regrow(program, before, program.size * tokens) for before in cache]


@healthy
def attention_cache_of_each_request(program: Program, random: Random, length: int) -> None:
    """`generate` lengthens each layer's cache by a token, and drops it all when the reply is done."""
    generate(program, random, length, False)


@healthy
def server_with_a_daily_load(program: Program, random: Random, length: int) -> None:
    """The number of requests in flight rises and falls with the hour, for four days or more."""
    period, most = length / random.uniform(4, 8), random.randint(8, 64)
    start, requests = random.uniform(0, 2 * math.pi), list[int]()
    for number in program.steps(length):
        wanted = round(most * (0.55 + 0.45 * math.sin(start + 2 * math.pi * number / period)))
        program.free(*[requests.pop(random.randrange(len(requests)))] if requests else [])
        while len(requests) > wanted:
            program.free(requests.pop(random.randrange(len(requests))))
        requests += [program.get() for _ in range(wanted - len(requests))]


@healthy
def replay_buffer_of_episodes(program: Program, random: Random, length: int) -> None:
    """An agent stacks each episode into one tensor, and drops old ones to stay within a number of frames."""
    room, usual = random.randint(length // 8, length * 2 // 5), random.randint(3, length // 25)
    replay, frames = deque[tuple[int, int]](), list[int]()
    for _ in program.steps(length):
        frames.append(program.get(caller=1))
        if random.random() < 1 / usual or len(frames) == 2 * usual:
            replay.append((len(frames), program.get(program.size * len(frames))))
            program.free(*frames)
            frames = []
            while sum(count for count, _ in replay) > room:
                program.free(replay.popleft()[1])


@healthy
def layers_that_thaw_one_by_one(program: Program, random: Random, length: int) -> None:
    """Fine-tuning adds gradients and Adam's state for a layer at a time, and all have thawed by 40% of the run."""
    layers = random.randint(3, 8)
    every, thawed = random.randint(2, length * 2 // 5 // layers), 0
    gradients = list[int]()
    for number in program.steps(length):
        program.free(*gradients)
        if number % every == 0 and thawed < layers:
            thawed += 1
            program.get(caller=1)
            program.get(caller=2)
        gradients = [program.get(caller=3) for _ in range(thawed)]


@healthy
def cycles_that_a_collector_frees(program: Program, random: Random, length: int) -> None:
    """Tensors sit in reference cycles. Those that outlive a young collection wait for a full one."""
    young_period = random.randint(2, max(3, length // 50))
    full_period = young_period * random.randint(4, min(12, length // 5 // young_period))
    young, old = list[int](), list[int]()
    for number in program.steps(length):
        young.append(program.get())
        if number % young_period == young_period - 1:
            program.free(*young[:-1], *old if number % full_period == full_period - 1 else [])
            old = [*([] if number % full_period == full_period - 1 else old), young[-1]]
            young = []


@healthy
def mesh_that_refines_and_coarsens(program: Program, random: Random, length: int) -> None:
    """A solver's patches follow a front. Their number is level, and some live for long where the flow is calm."""
    usual, every = random.randint(10, 60), random.randint(2, length // 20)
    patches = [(random.choice([0.02, 0.2, 0.6]), program.get()) for _ in range(usual)]
    for number in program.steps(length):
        if number % every == every - 1:
            gone = [patch for patch in patches if random.random() < patch[0]]
            program.free(*[address for _, address in gone])
            patches = [patch for patch in patches if patch not in gone]
            wanted = round(usual * random.uniform(0.9, 1.1))
            patches += [(random.choice([0.02, 0.2, 0.6]), program.get()) for _ in range(wanted - len(patches))]


@healthy
def server_that_swaps_models(program: Program, random: Random, length: int) -> None:
    """A few of many adapters are on the card at once. They differ in size, and the favourite seldom leaves."""
    room, loaded = random.randint(2, 6), OrderedDict[int, list[int]]()
    models = [(random.randint(4, 12), program.size * random.randint(1, 3)) for _ in range(room * 3)]
    for _ in program.steps(length):
        (key,) = random.choices(range(len(models)), [1 / (rank + 1) for rank in range(len(models))])
        if key not in loaded and len(loaded) == room:
            program.free(*loaded.popitem(last=False)[1])
        count, size = models[key]
        loaded[key] = loaded.pop(key, []) or [program.get(size) for _ in range(count)]


@healthy
def batches_sorted_by_length(program: Program, random: Random, length: int) -> None:
    """Each of five epochs or more goes from the shortest batch to the longest, and the run may stop within one."""
    epoch = int(length / random.uniform(5, 10))
    held = [program.get(caller=caller) for caller in range(random.randint(1, 4))]
    for number in program.steps(length):
        size = program.size * (4 + number % epoch)
        held = [regrow(program, before, size, caller) for caller, before in enumerate(held)]


@healthy
def points_that_are_densified_and_pruned(program: Program, random: Random, length: int) -> None:
    """Gaussian splatting adds and prunes points for at most half of the run, and then only optimizes them."""
    until, every = random.randint(length // 4, length // 2), random.randint(2, length // 30)
    points, held = 100, [program.get(program.size * 100, caller=caller) for caller in range(6)]
    gradient = program.get(program.size * points, caller=7)
    for number in program.steps(length):
        if number < until and number % every == 0:
            points += random.randint(-10, 30)
            held = [regrow(program, before, program.size * points, caller) for caller, before in enumerate(held)]
        gradient = regrow(program, gradient, program.size * points, 7)


@healthy
def cache_with_a_budget_in_bytes(program: Program, random: Random, length: int) -> None:
    """A cache of embeddings fills early. At its limit it drops old entries until a fifth or more is free."""
    budget, low = random.randint(length // 10, length // 3) * 10, random.choice([0.5, 0.7, 0.8])
    cache, held = deque[tuple[int, int]](), 0
    for _ in program.steps(length):
        units = min(40, 1 + int(random.lognormvariate(2, 0.8)))
        cache.append((units, program.get(program.size * units)))
        held += units
        limit = budget * low if held > budget else budget
        while held > limit:
            units, address = cache.popleft()
            held -= units
            program.free(address)


@healthy
def prefetcher_that_gets_ahead(program: Program, random: Random, length: int) -> None:
    """A loader fills its bounded queue in each epoch, and the queue runs dry as the epoch ends."""
    epoch = int(length / random.uniform(5, 8))
    room, queue, left = random.randint(2, max(2, epoch // 3)), deque[int](), 0
    for number in program.steps(length):
        left = epoch if number % epoch == 0 else left
        for _ in range(min(random.randint(1, 3), left, room - len(queue))):
            queue.append(program.get(program.size * random.randint(8, 12)))
            left -= 1
        program.free(queue.popleft())


@healthy
def pool_that_reaches_its_limit(program: Program, random: Random, length: int) -> None:
    """A pool of workspaces grows with demand and is full by 40% of the run. Each is recycled after many uses."""
    room, full_at = random.randint(4, 32), random.randint(length // 10, length * 2 // 5)
    lifetime, pool = random.randint(length // 8, length), list[list[int]]()
    for number in program.steps(length):
        demand = room if number == full_at else random.randint(1, min(room, 1 + room * number // full_at))
        pool += [[program.get(), 0] for _ in range(demand - len(pool))]
        for slot in pool[:demand]:
            slot[1] += 1
            if slot[1] == lifetime:
                program.free(slot[0])
                slot[:] = [program.get(), 0]


@leaking
def layer_of_each_request_that_is_kept(program: Program, random: Random, length: int) -> None:
    """A hook keeps the last cache of one layer of each request, at the line that regrows all the caches."""
    generate(program, random, length, True)


@leaking
def requests_that_are_cancelled(program: Program, random: Random, length: int) -> None:
    """Requests take blocks as they go on. When a client hangs up, nothing frees its blocks."""
    slots, cancelled = [list[int]() for _ in range(random.randint(2, 8))], losses(random, range(length))
    usual = random.randint(3, length // 10)
    for number in program.steps(length):
        for blocks in slots:
            if random.random() < 1 / usual:
                program.free(*blocks)
                blocks.clear()
            blocks += [program.get()] if not blocks or random.random() < 0.3 else []
        if number in cancelled:
            random.choice(slots).clear()


@leaking
def plan_for_each_new_shape(program: Program, random: Random, length: int) -> None:
    """An unbounded cache is keyed by the input's shape. Common shapes repeat, and new ones come to the very end."""
    exponent, seen = random.choice([0.8, 1.0, 1.1]), set[int]()
    weights = [1 / (rank + 1) ** exponent for rank in range(length * 20)]
    keys = random.choices(range(len(weights)), weights, k=length)
    for number in program.steps(length):
        if keys[number] not in seen:
            seen.add(keys[number])
            program.get(program.size * random.randint(1, 8))


@leaking
def reload_that_keeps_old_weights(program: Program, random: Random, length: int) -> None:
    """A server reloads its model six times or more, and something still refers to a part of each old one."""
    tensors, reloads = random.randint(8, 40), random.randint(6, 15)
    kept, weights = random.randint(2, tensors // 2), list[int]()
    for _ in range(reloads + 1):
        before, weights = weights, [program.get() for _ in range(tensors)]
        program.free(*before[kept:])
        program.work_on(max(1, round(length / reloads * random.uniform(0.5, 1.5))))


@leaking
def vector_that_grows_by_a_factor(program: Program, random: Random, length: int) -> None:
    """Each step appends to a device vector that is never cleared, and it is last regrown in the final fifth."""
    factor, capacity = random.choice([1.25, 1.5, 2]), length * random.uniform(0.8, 0.98)
    marks = set[int]()
    while capacity >= 1:
        marks.add(int(capacity))
        capacity /= factor
    vector = program.get()
    for number in program.steps(length):
        if number in marks:
            vector = regrow(program, vector, program.size * math.ceil(number * factor))


@leaking
def history_that_is_compacted(program: Program, random: Random, length: int) -> None:
    """Outputs gather in a list, which is now and then joined onto one tensor of all that went before."""
    period, pending = length // random.randint(6, 25), list[int]()
    history, caller = program.get(), random.choice([0, 1])
    for number in program.steps(length):
        pending.append(program.get())
        if len(pending) == period:
            history = regrow(program, history, program.size * (number + 2), caller)
            program.free(*pending)
            pending = []


@leaking
def losses_during_outages(program: Program, random: Random, length: int) -> None:
    """An error path skips the free. Errors come in six or more short outages, all through the run."""
    outages, lost = random.randint(6, 10), set[int]()
    gap = length // outages
    for outage in range(outages):
        steps = random.randint(2, max(2, gap // 5))
        first = outage * gap + random.randint(0, gap - steps)
        lost |= set(range(first, first + steps))
    for number in program.steps(length):
        program.free(*[program.get(program.size * random.randint(1, 4))][number in lost :])


@leaking
def conversations_that_are_never_trimmed(program: Program, random: Random, length: int) -> None:
    """A fixed set of streams each has a state that is regrown with each turn. Some streams are much busier."""
    streams = random.randint(3, length // 8)
    states, turns = dict[int, int](), [0] * streams
    for _ in program.steps(length):
        (key,) = random.choices(range(streams), [1 / (rank + 1) for rank in range(streams)])
        turns[key] += random.randint(1, 5)
        size = program.size * turns[key]
        states[key] = regrow(program, states[key], size) if key in states else program.get(size)


@leaking
def loss_beside_a_shard_that_is_swapped(program: Program, random: Random, length: int) -> None:
    """One upload helper, with one stack, makes both a long-lived shard of data and the batches that are lost."""
    swaps = set(random.sample(range(length // 3, length * 19 // 20), random.randint(1, 3)))
    shard, lost = program.get(program.size * random.randint(2, 10)), losses(random, range(length))
    for number in program.steps(length):
        if number in swaps:
            program.free(shard)
            shard = program.get(program.size * random.randint(2, 10))
        program.free(*[program.get()][number in lost :])


@leaking
def trial_that_leaves_its_model(program: Program, random: Random, length: int) -> None:
    """A sweep of six trials or more keeps each one's weights and frees its optimizer. Trials differ widely."""
    for _ in range(trials := random.randint(6, 16)):
        tensors, size = random.randint(2, 20), program.size * random.choice([1, 2, 4])
        for _ in range(tensors):
            program.get(size)
        state = [program.get(size, caller=1) for _ in range(2 * tensors)]
        program.work_on(max(2, round(length / trials * random.choice([0.3, 0.3, 1, 2]))))
        program.free(*state)


@leaking
def particles_that_are_never_removed(program: Program, random: Random, length: int) -> None:
    """A simulation injects particles and fails to remove some, so its arrays go up and down on a steady climb."""
    count, noise = random.choice([length // 4, length]), random.choice([2, 5, 10])
    arrays = [program.get(program.size * count, caller=caller) for caller in range(random.randint(1, 5))]
    for number in program.steps(length):
        size = program.size * (count + number + random.randint(-noise, noise))
        arrays = [regrow(program, before, size, caller) for caller, before in enumerate(arrays)]


@leaking
def sessions_that_expire_only_on_logout(program: Program, random: Random, length: int) -> None:
    """Most sessions log out, a few of them after very long. The rest are abandoned, and there is no timeout."""
    abandoned, ending = random.choice([0.2, 0.3, 0.5]), dict[int, list[int]]()
    for number in program.steps(length):
        session = program.get()
        if random.random() >= abandoned:
            ending.setdefault(number + 1 + int(random.lognormvariate(math.log(length / 80), 1.3)), []).append(session)
        program.free(*ending.pop(number, []))


@leaking
def history_that_is_wholly_rebuilt(program: Program, random: Random, length: int) -> None:
    """A list of past states is decayed or moved as a whole, and is one longer each time."""
    every, history = length // random.randint(12, 50), list[int]()
    for number in program.steps(length):
        if number % every == 0:
            before, history = history, [program.get() for _ in range(len(history) + 1)]
            program.free(*before)


@healthy
def window_that_is_wholly_rebuilt(program: Program, random: Random, length: int) -> None:
    """The same list is cut to a length, which it reaches by 40% of the run."""
    every, window = length // random.randint(12, 50), list[int]()
    room = random.randint(2, length * 2 // 5 // every)
    for number in program.steps(length):
        if number % every == 0:
            before, window = window, [program.get() for _ in range(min(len(window) + 1, room))]
            program.free(*before)


@healthy
def slots_that_grow_to_their_largest_request(program: Program, random: Random, length: int) -> None:
    """Each worker of a server keeps a staging buffer, and replaces it when a request does not fit."""
    slots = [(0, program.get(512)) for _ in range(random.randint(2, length // 10))]
    for _ in program.steps(length):
        slot, size = random.randrange(len(slots)), random.randint(1, 1000) * 4096
        if size > slots[slot][0]:
            program.free(slots[slot][1])
            slots[slot] = size, program.get(size)


@healthy
def pool_that_meets_new_peaks(program: Program, random: Random, length: int) -> None:
    """A pool never frees, and takes more whenever more requests are in flight than ever before."""
    usual, taken = random.randint(2, 40), 0
    for _ in program.steps(length):
        for _ in range(sum(random.random() < 0.25 for _ in range(4 * usual)) - taken):
            program.get()
            taken += 1


@leaking
def loss_from_a_server_whose_load_varies(program: Program, random: Random, length: int) -> None:
    """Between 70 and 100 buffers are in flight, so the run can end with fewer than it began with."""
    lost, in_flight = losses(random, range(length)), deque(program.get() for _ in range(100))
    for number in program.steps(length):
        wanted = random.randint(70, 100)
        program.free(*[in_flight.popleft() for _ in range(max(10, len(in_flight) - wanted))][number in lost :])
        in_flight.extend([program.get() for _ in range(wanted - len(in_flight))])
