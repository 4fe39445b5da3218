"""Q-learning from pixels. The replay buffer lives on the GPU and forgets its oldest transitions."""

import copy
import random
from collections import deque

import torch
from torch import nn


class Corridor:
    def reset(self):
        self.place, self.left = random.randint(10, 50), random.randint(15, 70)
        return self.picture()

    def picture(self):
        frame = torch.zeros(4, 64, 64)
        frame[:, :, self.place] = 1
        return frame.cuda()

    def step(self, action):
        self.place, self.left = self.place + action - 1, self.left - 1
        return self.picture(), float(self.place == 60), self.left == 0 or self.place in (3, 60)


class Agent:
    def __init__(self):
        self.net = nn.Sequential(
            nn.Conv2d(4, 16, 8, 4),
            nn.ReLU(),
            nn.Conv2d(16, 32, 4, 2),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(32 * 6 * 6, 128),
            nn.ReLU(),
            nn.Linear(128, 3),
        ).cuda()
        self.target = copy.deepcopy(self.net).requires_grad_(False)
        self.optimizer, self.replay = torch.optim.Adam(self.net.parameters(), 3e-4), deque(maxlen=1200)

    @torch.no_grad()
    def act(self, state, explore):
        return random.randrange(3) if random.random() < explore else self.net(state[None]).argmax().item()

    def learn(self):
        states, actions, rewards, following, over = zip(*random.sample(self.replay, 32), strict=False)
        actions, rewards, over = (torch.tensor(column, device="cuda") for column in (actions, rewards, over))
        goal = rewards + 0.98 * self.target(torch.stack(following)).amax(1) * ~over
        loss = nn.functional.smooth_l1_loss(self.net(torch.stack(states)).gather(1, actions[:, None])[:, 0], goal)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()


random.seed(6)
world, agent, steps, seen = Corridor(), Agent(), 0, []
while steps < 4000:
    state, over = world.reset(), False
    while not over:
        action = agent.act(state, explore=max(0.1, 1 - steps / 2500))
        following, reward, over = world.step(action)
        agent.replay.append((state, action, reward, following, over))
        state, steps = following, steps + 1
        if steps > 200 and steps % 8 == 0:
            agent.learn()
        if steps % 500 == 0:
            agent.target.load_state_dict(agent.net.state_dict())
    seen.append(torch.cuda.memory_allocated() >> 20)
print(
    f"truth: allocated MiB start={seen[0]} middle={seen[len(seen) // 2]} end={seen[-1]} "
    f"peak={torch.cuda.max_memory_allocated() >> 20} replay={len(agent.replay)}"
)
