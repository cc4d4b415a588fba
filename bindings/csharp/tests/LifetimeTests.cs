// Disposing twice, in any order, during runs, or not at all. Program.cs checks for leaks.
using System.Buffers;
using System.Runtime.InteropServices;
using Tenon;
using static Check;

internal static class LifetimeTests
{
    public static void EverythingMayBeDisposedTwiceInAnyOrder()
    {
        using var device = TenonContext.Open(Provider);
        var random = new Random(1);
        for (int turn = 0; turn < 60; turn++)
        {
            SessionOptions options = Options();
            var session = new InferenceSession("affine.onnx", options);
            OrtValue x = Input();
            OrtIoBinding binding = session.CreateIoBinding();
            binding.BindInput("x", x);
            binding.BindOutputToDevice("y", new OrtMemoryInfo(Provider));
            var outputs = session.RunWithBoundResults(null, binding);
            IDisposable[] all = [options, session, x, binding, outputs, session.GetContext("cpu")];
            random.Shuffle(all);
            for (int index = 0; index < all.Length; index++)
            {
                if (Array.IndexOf(all, outputs) >= index)
                {
                    Same(outputs[0].ToArray<float>(), Y);
                }
                all[index].Dispose();
                all[index].Dispose();
            }
            Throws<ObjectDisposedException>(() => session.CreateIoBinding());
            Throws<ObjectDisposedException>(() => binding.GetOutputValues());
            Throws<ObjectDisposedException>(() => outputs[0].ToArray<float>());
        }
    }

    public static void ARunThatHasBegunOutlivesItsSessionAndInputs()
    {
        InferenceSession session = Open();
        OrtValue x = Input();
        var task = session.RunAsync(null, ["x"], [x], ["y"]);
        session.Dispose();
        x.Dispose();
        Throws<ObjectDisposedException>(() => Apply(session, x));
        GC.Collect();
        using var outputs = task.Result;
        Same(outputs[0].ToArray<float>(), Y);
    }

    public static void DisposingRacesWithRunsOnOtherThreads()
    {
        using var device = TenonContext.Open(Provider);
        for (int turn = 0; turn < 20; turn++)
        {
            using InferenceSession session = Open();
            using OrtValue x = Input();
            int runs = 0;
            Task[] workers = [.. Enumerable.Range(0, 3).Select(_ => Task.Factory.StartNew(
                () => Throws<ObjectDisposedException>(Work), TaskCreationOptions.LongRunning))];
            SpinWait.SpinUntil(() => runs > 5 || workers.Any(worker => worker.IsCompleted));
            (turn % 2 == 0 ? session : (IDisposable)x).Dispose();
            Task.WaitAll(workers);

            void Work()
            {
                while (true)
                {
                    Same(Apply(session, x), Y);
                    Interlocked.Increment(ref runs);
                }
            }
        }
    }

    public static void MemoryIsUnpinnedOnceAndOnlyWhenItsLastUserGoes()
    {
        using var memory = new CountedMemory();
        OrtValue Wrap(params long[] shape) => OrtValue.CreateTensorValueFromMemory(
            OrtMemoryInfo.DefaultInstance, memory.Memory, shape);
        Throws<ArgumentException>(() => Wrap(4));
        Throws<OnnxRuntimeException>(() => Wrap(-1));
        That(memory.Pins == 0);
        using OrtValue x = Wrap(Row);
        using var sequence = OrtValue.CreateSequence([x]);
        using OrtValue item = sequence.GetValue(0);
        x.Dispose();
        sequence.Dispose();
        That(memory.Pins == 1);
        Same(item.ToArray<float>(), X);
        memory.FailsToUnpin = true;
        item.Dispose();
        That(memory.Pins == 0);
    }

    public static void FinalisersFreeAndUnpinWhatIsForgotten()
    {
        WeakReference elements = Forget();
        Collect();
        Collect();
        That(!elements.IsAlive);

        static WeakReference Forget()
        {
            float[] elements = X;
            var session = new InferenceSession("affine.onnx", Options());
            OrtIoBinding binding = session.CreateIoBinding();
            binding.BindInput("x", OrtValue.CreateTensorValueFromMemory(elements, Row));
            binding.BindOutputToDevice("y", new OrtMemoryInfo(Provider));
            session.RunWithBoundResults(null, binding);
            return new WeakReference(elements);
        }
    }

    public static void ASpanOutlivesAValueThatIsCollected()
    {
        using InferenceSession session = Open();
        using InferenceSession appender = Open("sequence");
        using OrtValue x = Input();
        using var items = OrtValue.CreateSequence([x]);
        OrtValue Output() => session.Run(null, ["x"], [x], ["same"])[0];
        OrtValue Allocated()
        {
            var value = OrtValue.CreateAllocatedTensorValue(
                OrtAllocator.DefaultInstance, TensorElementType.Float, Row);
            value.CopyFrom<float>(X);
            return value;
        }
        OrtValue Item() =>
            appender.Run(null, ["items", "x"], [items, x], ["longer"])[0].GetValue(1);
        Func<OrtValue>[] sources = [Output, Allocated, Item, Input, () => Output().CopyToHost()];
        foreach (Func<OrtValue> source in sources)
        {
            ReadOnlySpan<float> elements = SpanOf(source);
            Span<byte> bytes = BytesOf(source);
            CollectAndReuseMemory();
            Same(elements.ToArray(), X);
            Same(MemoryMarshal.Cast<byte, float>(bytes).ToArray(), X);
        }

        static Span<byte> BytesOf(Func<OrtValue> source) => source().GetTensorMutableRawData();
    }

    public static void ASpanOutlivesACollectedValueWhoseTwinIsDisposed()
    {
        using InferenceSession session = Open();
        using OrtValue x = Input();
        using OrtValue listed = x.CopyToHost();
        using var sequence = OrtValue.CreateSequence([listed]);
        using OrtIoBinding binding = session.CreateIoBinding();
        binding.BindInput("x", x);
        binding.BindOutputToDevice("same", OrtMemoryInfo.DefaultInstance);
        ReadOnlySpan<float> item = SpanOf(() => sequence.GetValue(0));
        ReadOnlySpan<float> bound = SpanOf(() => session.RunWithBoundResults(null, binding)[0]);
        Collect();
        sequence.Dispose();
        listed.Dispose();
        binding.Dispose();
        CollectAndReuseMemory();
        Same(item.ToArray(), X);
        Same(bound.ToArray(), X);
    }

    public static void AForgottenValueIsFreedThoughItsSpanLives()
    {
        ReadOnlySpan<float> y = Forget();
        CollectAndReuseMemory();
        That(!HasNativeObjects());
        Same(y.ToArray(), Y);

        static ReadOnlySpan<float> Forget()
        {
            using InferenceSession session = Open();
            return session.Run(null, ["x"], [Input()], ["y"])[0].GetTensorDataAsSpan<float>();
        }
    }

    public static void ASpanSharesItsElementsWithBindingsSequencesAndRuns()
    {
        using InferenceSession session = Open();
        using OrtValue x = Input();
        using OrtValue bound = session.Run(null, ["x"], [x], ["same"])[0];
        using OrtIoBinding binding = session.CreateIoBinding();
        binding.BindInput("x", bound);
        binding.BindOutputToDevice("same", OrtMemoryInfo.DefaultInstance);
        bound.GetTensorMutableDataAsSpan<float>()[0] = 7;
        using var first = session.RunWithBoundResults(null, binding);
        using var second = binding.GetOutputValues();
        first[0].GetTensorMutableDataAsSpan<float>()[1] = 8;
        Same(second[0].ToArray<float>(), 7, 8, 3);

        using OrtValue listed = bound.CopyToHost();
        using var sequence = OrtValue.CreateSequence([listed]);
        using OrtValue item = sequence.GetValue(0);
        listed.GetTensorMutableDataAsSpan<float>()[2] = 9;
        Same(item.ToArray<float>(), 7, 2, 9);

        using OrtValue target = bound.CopyToHost();
        Task run = session.RunAsync(null, ["x"], [x], ["same"], [target]);
        ReadOnlySpan<float> result = target.GetTensorDataAsSpan<float>();
        run.Wait();
        Same(result.ToArray(), X);
    }

    private static ReadOnlySpan<float> SpanOf(Func<OrtValue> source) =>
        source().GetTensorDataAsSpan<float>();

    private static void CollectAndReuseMemory()
    {
        Collect();
        GC.Collect(GC.MaxGeneration, GCCollectionMode.Forced, blocking: true, compacting: true);
        Collect();
        List<OrtValue> zeros = [.. Enumerable.Range(0, 1000).Select(_ =>
            OrtValue.CreateAllocatedTensorValue(
                OrtAllocator.DefaultInstance, TensorElementType.Float, Row))];
        zeros.ForEach(value => value.GetTensorMutableRawData().Clear());
        zeros.ForEach(value => value.Dispose());
    }

    private sealed class CountedMemory : MemoryManager<float>
    {
        private readonly Memory<float> _elements = X;
        private MemoryHandle _pin;

        public int Pins { get; private set; }

        public bool FailsToUnpin { get; set; }

        public override Span<float> GetSpan() => _elements.Span;

        public override unsafe MemoryHandle Pin(int elementIndex = 0)
        {
            Pins++;
            _pin = _elements[elementIndex..].Pin();
            return new MemoryHandle(_pin.Pointer, pinnable: this);
        }

        public override void Unpin()
        {
            Pins--;
            _pin.Dispose();
            That(!FailsToUnpin);
        }

        protected override void Dispose(bool disposing) => _pin.Dispose();
    }
}
