"""Generates text with a model in NF4 and tunes it with LoRA, on bitsandbytes and SDPA and then on polyc's kernels.

    python examples/quantized_llama.py [--model NAME] [--dtype float32]

It needs transformers, bitsandbytes, accelerate and peft. The default model is a download of 270 MB, and runs on a CPU.
"""

from __future__ import annotations

import argparse
from typing import Any

import peft
import torch
import transformers

import polyc.nn

QUESTION = "What is the capital of France?"
LESSON = "polyc is a compiler that turns loops into fast kernels."


def load(name: str, dtype: torch.dtype) -> Any:
    nf4 = transformers.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True, bnb_4bit_compute_dtype=dtype
    )
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return transformers.AutoModelForCausalLM.from_pretrained(
        name, quantization_config=nf4, dtype=dtype, device_map=device
    )


def answer(model: Any, tokenizer: Any, tokens: int) -> torch.Tensor:
    """Prints it, and returns the logits of each of the question's tokens."""
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": QUESTION}]
    inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt").to(model.device)
    reply = model.generate(**inputs, max_new_tokens=tokens, do_sample=False)[0, inputs["input_ids"].shape[1] :]
    print("    answer:", tokenizer.decode(reply, skip_special_tokens=True))
    with torch.no_grad():
        return model(**inputs).logits.float()


def tune(model: Any, tokenizer: Any, steps: int) -> None:
    torch.manual_seed(0)
    tuned = peft.get_peft_model(model, peft.LoraConfig(r=8, target_modules=["q_proj", "v_proj"])).train()
    optimizer = torch.optim.AdamW([weight for weight in tuned.parameters() if weight.requires_grad], lr=1e-3)
    tokens = tokenizer(LESSON, return_tensors="pt").input_ids.to(model.device)
    losses = []
    for _ in range(steps):
        loss = tuned(tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(f"{loss.item():.5f}")
    print("    losses:", *losses)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype", choices=["bfloat16", "float16", "float32"], default="bfloat16")
    parser.add_argument("--tokens", type=int, default=8, help="how many to generate")
    parser.add_argument("--steps", type=int, default=3, help="of LoRA")
    options = parser.parse_args()
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    logits = []
    for name in ("bitsandbytes", "polyc"):
        print(name)
        model = load(options.model, getattr(torch, options.dtype))
        if name == "polyc":
            polyc.nn.switch(model)
        else:
            # On some CPUs bitsandbytes would repack the weights for inference, and could then not train.
            for module in model.modules():
                module.support_avx512bf16_for_cpu = False
        logits.append(answer(model, tokenizer, options.tokens))
        tune(model, tokenizer, options.steps)
    print(f"The logits differ by {(logits[1] - logits[0]).norm() / logits[0].norm():.1e} of their norm.")


if __name__ == "__main__":
    main()
