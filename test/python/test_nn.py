"""polyc.nn against bitsandbytes and SDPA, on tiny models with random weights."""

import copy
import functools
import pkgutil
import subprocess
import sys

import pytest

import polyc

torch = pytest.importorskip("torch")
bitsandbytes = pytest.importorskip("bitsandbytes")
transformers = pytest.importorskip("transformers")
nn = pytest.importorskip("polyc.nn")

# A result that SDPA has computed would compare with SDPA's all too well.
pytestmark = pytest.mark.filterwarnings("error::polyc.KernelWarning")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda" and not (polyc.has_gpu() and torch.cuda.is_available()):
        pytest.skip("there is no GPU")
    torch.manual_seed(0)
    # bitsandbytes would spend seconds in torch.compile.
    with torch.compiler.set_stance("force_eager"):
        yield request.param


def quantized(dense, device, kind="nf4", nested=True, blocksize=64):
    layer = bitsandbytes.nn.Linear4bit(dense.in_features, dense.out_features, dense.bias is not None)
    options = {"quant_type": kind, "compress_statistics": nested, "blocksize": blocksize}
    layer.weight = bitsandbytes.nn.Params4bit(dense.weight.data, **options)
    if dense.bias is not None:
        layer.bias.data = torch.randn_like(dense.bias) / 4
    layer.support_avx512bf16_for_cpu = False  # That kernel rounds everything to bf16.
    return layer.to(device)


def tiny_model(family, device, dtype=torch.float32, **settings):
    sizes = {"hidden_size": 128, "intermediate_size": 128, "num_attention_heads": 2, "num_key_value_heads": 1}
    sizes |= {"vocab_size": 50, "num_hidden_layers": 2, "head_dim": 64, "initializer_range": 0.1, "pad_token_id": 0}
    config = transformers.AutoConfig.for_model(family, **(sizes | settings))
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    for parent in list(model.model.layers.modules()):
        for name, child in parent.named_children():
            if isinstance(child, torch.nn.Linear):
                setattr(parent, name, quantized(child, device))
            elif "norm" in name:
                child.weight.data.uniform_(0.5, 1.5)
    model.is_loaded_in_4bit = True
    return model.to(device).eval()


def with_twin(model):
    return model, nn.switch(copy.deepcopy(model))


def prompts(device, padding=0):
    tokens = torch.randint(3, 50, (2, 6), device=device)
    mask = torch.ones_like(tokens)
    mask[1, :padding] = 0
    return {"input_ids": tokens, "attention_mask": mask}


def assert_close(found, expected):
    tolerance = 1e-4 if found.dtype == torch.float32 else 0.05
    assert (found - expected).float().norm() <= tolerance * expected.float().norm()


def test_importing_polyc_leaves_pytorch_alone(build_dir):
    subprocess.run(
        [sys.executable, "-c", "import polyc, sys; sys.exit('torch' in sys.modules)"],
        cwd=build_dir / "python",
        check=True,
    )


@pytest.mark.parametrize(
    ("shape", "rows", "options"),
    [
        ((128, 128), 3, {}),
        ((128, 128), 3, {"kind": "fp4", "nested": False, "blocksize": 128}),
        ((128, 128), 70, {}),
        ((128, 128), 0, {}),
        ((7, 25), 3, {}),
    ],
)
def test_a_linear_layer_takes_a_checkpoint_as_it_is(device, shape, rows, options):
    theirs = quantized(torch.nn.Linear(shape[1], shape[0]), device, **options)
    ours = nn.Linear4bit(theirs.state_dict(prefix="up."), "up.")
    weight = bitsandbytes.functional.dequantize_4bit(theirs.weight.data, theirs.weight.quant_state)
    x = torch.randn(rows, shape[1], device=device, requires_grad=True)
    found, expected = ours(x), torch.nn.functional.linear(x, weight, theirs.bias)
    assert_close(found, expected)
    assert_close(*(torch.autograd.grad(y.square().sum(), x)[0] for y in (found, expected)))
    assert_close(ours(x.detach()), expected)


@pytest.mark.gpu
@pytest.mark.skipif(not polyc.has_gpu(), reason="there is no GPU")
@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_decoding_on_the_tensor_cores(cache):
    torch.manual_seed(0)
    sizes = {"hidden_size": 512, "intermediate_size": 576, "num_attention_heads": 4, "initializer_range": 0.04}
    inputs, logits = prompts("cuda", padding=2), []
    for model in with_twin(tiny_model("llama", "cuda", torch.bfloat16, **sizes)):
        past = transformers.StaticCache(model.config, 200) if cache == "static" else transformers.DynamicCache()
        with torch.no_grad():
            model(inputs["input_ids"][:, :5], inputs["attention_mask"][:, :5], past_key_values=past)
            logits.append(model(inputs["input_ids"][:, 5:], inputs["attention_mask"], past_key_values=past).logits)
    assert_close(*logits)


def test_shards_make_up_the_layer(device):
    layer = nn.Linear4bit(quantized(torch.nn.Linear(128, 128), device).state_dict())
    x = torch.randn(70, 128, device=device)
    assert_close(torch.cat([layer.shard("out", rank, 2)(x) for rank in range(2)], 1), layer(x))
    assert_close(sum(layer.shard("in", rank, 2)(part) for rank, part in enumerate(x.chunk(2, 1))), layer(x))
    with pytest.raises(polyc.RefusedError, match="whole blocks of 64"):
        layer.shard("in", 0, 4)


def test_what_does_not_fit_is_refused():
    layer = quantized(torch.nn.Linear(128, 128), "cpu", nested=False)
    with pytest.raises(polyc.RefusedError, match=r"no 'down\.weight\.quant_state"):
        nn.Linear4bit(layer.state_dict(), "down.")
    with pytest.raises(polyc.RefusedError, match="256 scales"):
        nn.Linear4bit(layer.state_dict() | {"weight.absmax": torch.ones(255)})
    with pytest.raises(polyc.RefusedError, match="takes 128 features"):
        nn.Linear4bit(layer.state_dict())(torch.ones(2, 64))
    with pytest.raises(polyc.RefusedError, match="a model of transformers"):
        nn.switch(layer)
    with torch.no_grad(), pytest.raises(polyc.RefusedError, match="capped logits"):
        nn.switch(tiny_model("llama", "cpu"))(**prompts("cpu"), softcap=30.0)


def test_rms_norm(device):
    ours, x = nn.RMSNorm(128, device=device), torch.randn(2, 6, 128, device=device)
    ours.weight.data.normal_()
    assert_close(ours(x), torch.nn.functional.rms_norm(x, [128], ours.weight, 1e-6))


@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.parametrize(
    ("family", "settings", "padding"),
    [
        ("llama", {"attention_bias": True, "mlp_bias": True}, 0),
        ("qwen2", {}, 2),
        ("mistral", {"sliding_window": 4}, 2),
        # Its norms add 1 to their weights, and its scores have another scale.
        ("gemma3_text", {"sliding_window": 4}, 0),
    ],
)
def test_generating_gives_the_same_logits(device, family, settings, padding, cache):
    inputs = prompts(device, padding)
    options = {"max_new_tokens": 3, "output_logits": True, "return_dict_in_generate": True, "disable_compile": True}
    expected, found = (
        torch.stack(model.generate(**inputs, **options, cache_implementation=cache).logits)
        for model in with_twin(tiny_model(family, device, **settings))
    )
    assert_close(found, expected)


@torch.no_grad()
def test_a_fused_layer_notices_later_changes(device):
    models, inputs, seen = with_twin(tiny_model("llama", device)), prompts(device), []
    replacement = quantized(torch.nn.Linear(128, 64), device).weight
    for model in models:
        model.model.layers[0].self_attn.k_proj.weight = copy.deepcopy(replacement)
        model.model.layers[1].mlp.up_proj.register_forward_hook(lambda _layer, _x, y: seen.append(y))
    assert_close(*(model(**inputs).logits for model in models))
    assert_close(*seen)
    theirs, ours = (model.state_dict() for model in models)
    assert theirs.keys() == ours.keys()
    assert all(torch.equal(theirs[name], ours[name]) for name in theirs)


def halved(function):
    @functools.wraps(function)
    def patched(*arguments, **keywords):
        result = function(*arguments, **keywords)
        return tuple(None if one is None else one / 2 for one in result) if isinstance(result, tuple) else result / 2

    return patched


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize(
    "name", ["LlamaDecoderLayer.forward", "LlamaAttention.forward", "LlamaMLP.forward", "apply_rotary_pos_emb"]
)
@torch.no_grad()
def test_a_patch_of_transformers_is_not_skipped(monkeypatch, name, when):
    theirs, inputs = tiny_model("llama", "cpu"), prompts("cpu")
    ours, target = copy.deepcopy(theirs), f"transformers.models.llama.modeling_llama.{name}"
    if when == "after":
        nn.switch(ours)
    monkeypatch.setattr(target, halved(pkgutil.resolve_name(target)))
    if when == "before":
        with pytest.warns(polyc.KernelWarning, match=f"does not know this code of {name}"):
            nn.switch(ours)
    with torch.compiler.set_stance("force_eager"):
        assert_close(ours(**inputs).logits, theirs(**inputs).logits)


def test_a_rotation_that_cannot_run_on_the_cpu_is_not_fused(monkeypatch):
    def rotate(*_arguments):
        raise ValueError("expected a CUDA tensor")

    monkeypatch.setattr("transformers.models.llama.modeling_llama.apply_rotary_pos_emb", rotate)
    with pytest.warns(polyc.KernelWarning, match="apply_rotary_pos_emb"):
        nn.switch(tiny_model("llama", "cpu"))


@pytest.mark.parametrize("name", ["mlp", "mlp.up_proj", "input_layernorm"])
@torch.no_grad()
def test_a_replaced_forward_is_kept(name):
    theirs, inputs = tiny_model("llama", "cpu"), prompts("cpu")
    ours = copy.deepcopy(theirs)
    for model in (theirs, ours):
        part = model.model.layers[0].get_submodule(name)
        part.forward = halved(part.forward)
    with pytest.warns(polyc.KernelWarning, match=type(part).__name__):
        nn.switch(ours)
    with torch.compiler.set_stance("force_eager"):
        assert_close(ours(**inputs).logits, theirs(**inputs).logits)


@torch.no_grad()
def test_a_layer_is_fused_with_either_name_for_its_cache():
    model = nn.switch(nn.switch(tiny_model("llama", "cpu")))
    layer, x = model.model.layers[0], torch.randn(2, 6, 128)
    angles = model.model.rotary_emb(x, torch.arange(6)[None])
    for name in ("past_key_values", "cache"):
        cache = transformers.DynamicCache()
        with torch.profiler.profile() as profile:
            layer(x, position_embeddings=angles, **{name: cache})
        assert cache.get_seq_length() == 6
        # The layer's own code negates half of each head to rotate it.
        assert "aten::neg" not in {event.name for event in profile.events()}


@pytest.mark.parametrize(
    ("family", "reason"), [("bloom", "does not support SDPA"), ("minimax_m3_vl_text", "code of its own")]
)
def test_an_attention_that_is_not_plainly_sdpa_is_left_alone(family, reason):
    with torch.device("meta"):
        config = transformers.AutoConfig.for_model(family, num_hidden_layers=1)
        model = transformers.AutoModelForCausalLM.from_config(config)
    before = model.config._attn_implementation
    with pytest.warns(polyc.KernelWarning, match=reason):
        assert nn.switch(model).config._attn_implementation == before


@torch.no_grad()
def test_a_full_static_cache_is_an_error():
    model = nn.switch(tiny_model("llama", "cpu"))
    with pytest.raises(RuntimeError, match="the static cache is full"):
        model(**prompts("cpu"), past_key_values=transformers.StaticCache(model.config, max_cache_len=5))


def test_what_has_no_kernel_goes_to_sdpa_with_a_warning(device):
    inputs, logits = prompts(device), []
    theirs, ours = with_twin(tiny_model("llama", device, attention_dropout=0.5).train())
    with torch.no_grad(), pytest.warns(polyc.KernelWarning, match="no kernel for dropout"):
        logits = [torch.manual_seed(1) and model(**inputs).logits for model in (theirs, ours)]
    assert_close(*logits)


def test_lora_gets_the_same_gradients(device):
    peft = pytest.importorskip("peft")
    tokens, gradients = prompts(device)["input_ids"], []
    config = peft.LoraConfig(target_modules=["q_proj", "v_proj", "up_proj"], init_lora_weights=False)
    for model in with_twin(tiny_model("llama", device, torch.bfloat16)):
        torch.manual_seed(1)
        tuned = peft.get_peft_model(model, config).train()
        tuned(tokens, labels=tokens).loss.backward()
        gradients.append(torch.cat([one.grad.flatten() for one in tuned.parameters() if one.requires_grad]))
    assert_close(*(gradient.bfloat16() for gradient in gradients))
