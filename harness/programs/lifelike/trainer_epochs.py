"""transformers' own Trainer, with an evaluation after each epoch."""

import sys
import tempfile

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainerCallback, TrainingArguments

data = [{"input_ids": torch.randint(1, 999, (48,)), "labels": i % 2} for i in range(192)]
model = BertForSequenceClassification(
    BertConfig(vocab_size=1000, hidden_size=128, num_hidden_layers=2, num_attention_heads=2, intermediate_size=256)
)


class Best(TrainerCallback):
    copies = []

    def on_evaluate(self, *_, **__):
        if sys.argv[1] == "fixed":
            self.copies.clear()
        self.copies.append({k: v.clone() for k, v in model.state_dict().items()})  # LEAK


arguments = TrainingArguments(
    tempfile.mkdtemp(),
    num_train_epochs=8,
    per_device_train_batch_size=16,
    eval_strategy="epoch",
    save_strategy="no",
    report_to=[],
    disable_tqdm=True,
    logging_strategy="no",
)
Trainer(model, arguments, train_dataset=data, eval_dataset=data[:48], callbacks=[Best()]).train()
