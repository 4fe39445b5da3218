"""An embedding server on loopback that batches whatever requests are waiting."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import torch
from aiohttp import ClientSession, web
from transformers import BertConfig, BertModel

torch.cuda.set_per_process_memory_fraction(3 * 2**30 / torch.cuda.get_device_properties(0).total_memory)
model = (
    BertModel(
        BertConfig(vocab_size=8000, hidden_size=256, num_hidden_layers=3, num_attention_heads=4, intermediate_size=1024)
    )
    .cuda()
    .eval()
)
engine, waiting, seen = ThreadPoolExecutor(1), asyncio.Queue(), []


@torch.inference_mode()
def embed(texts):
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(t) for t in texts], batch_first=True).cuda()
    return model(input_ids=ids, attention_mask=(ids != 0).long()).pooler_output.tolist()


async def batcher():
    while True:
        jobs = [await waiting.get()]
        while len(jobs) < 16 and not waiting.empty():
            jobs.append(waiting.get_nowait())
        vectors = await asyncio.get_running_loop().run_in_executor(engine, embed, [tokens for tokens, _ in jobs])
        seen.append(f"{torch.cuda.memory_allocated() >> 20}/{torch.cuda.memory_reserved() >> 20}")
        for (_, answer), vector in zip(jobs, vectors, strict=False):
            answer.set_result(vector)


async def handle(request):
    answer = asyncio.get_running_loop().create_future()
    await waiting.put((await request.json(), answer))
    return web.json_response(await asyncio.wait_for(answer, 20))


async def client(session, url, requests):
    await asyncio.sleep(random.uniform(0, 1.5))
    for _ in range(requests):
        length = min(512, 4 + int(random.lognormvariate(4, 0.9)))
        async with session.post(url, json=random.choices(range(1, 8000), k=length)) as response:
            assert len(await response.json()) == 256
        await asyncio.sleep(random.expovariate(40))


async def main():
    app = web.Application()
    app.router.add_post("/embed", handle)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    url, task = f"http://127.0.0.1:{runner.addresses[0][1]}/embed", asyncio.create_task(batcher())
    async with ClientSession() as session:
        await asyncio.gather(*(client(session, url, random.randint(20, 60)) for _ in range(20)))
    task.cancel()
    await runner.cleanup()
    print(
        f"truth: allocated/reserved MiB start={seen[0]} middle={seen[len(seen) // 2]} end={seen[-1]} "
        f"peak={torch.cuda.max_memory_allocated() >> 20}"
    )


random.seed(11)
asyncio.run(main())
