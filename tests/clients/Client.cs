// A program on Microsoft's C# assembly. It prints what it finds, for test_ort_clients.py.
using System;
using System.IO;
using System.Linq;
using Microsoft.ML.OnnxRuntime;
using Microsoft.ML.OnnxRuntime.Tensors;

using var options = new SessionOptions { ProfileOutputPathPrefix = "profile", IntraOpNumThreads = 2 };
options.EnableProfiling = true;
options.AppendExecutionProvider_CPU();
using var session = new InferenceSession("net.onnx", options);
using var runOptions = new RunOptions();
Print([.. session.InputNames, .. session.OutputNames]);
Print(session.InputMetadata["image"].Dimensions);
Print([session.ModelMetadata.ProducerName, session.ModelMetadata.CustomMetadataMap["labels"]]);

using (var results = session.Run([Named("image", 2, 3, 8, 8)]))
{
    Print(results[0].AsTensor<float>().ToArray());
    Print(results[1].AsTensor<long>().ToArray());
}

using var image = OrtValue.CreateTensorValueFromMemory(Ramp(192), [1, 3, 8, 8]);
using (var binding = session.CreateIoBinding())
{
    binding.BindInput("image", image);
    binding.BindOutputToDevice("chances", OrtMemoryInfo.DefaultInstance);
    using var results = session.RunWithBoundResults(runOptions, binding);
    Print(results[0].GetTensorDataAsSpan<float>().ToArray());
}

var chances = new float[5];
using var later = OrtValue.CreateTensorValueFromMemory(chances, [1, 5]);
await session.RunAsync(runOptions, ["image"], [image], ["chances"], [later]);
Print(chances);

try
{
    session.Run([Named("image", 2, 3)]);
}
catch (OnnxRuntimeException error)
{
    Print([error.Message.Split(']')[0]]);
}

using var values = new InferenceSession(File.ReadAllBytes("values.onnx"));
var words = new DenseTensor<string>(new[] { "oak", "ash", "björk" }, [3]);
using (var results = values.Run([NamedOnnxValue.CreateFromTensor("words", words), Named("scores", 2, 3)]))
{
    Print(results[0].AsTensor<string>().ToArray());
    Print(results[1].AsEnumerable<NamedOnnxValue>().Last().AsTensor<float>().ToArray());
    Print(results[2].AsEnumerable<NamedOnnxValue>().Last().AsDictionary<long, float>().ToArray());
}

static float[] Ramp(int count) => [.. Enumerable.Range(0, count).Select(index => index % 17 / 8f - 1)];

static NamedOnnxValue Named(string name, params int[] shape) => NamedOnnxValue.CreateFromTensor(
    name, new DenseTensor<float>(Ramp(shape.Aggregate((a, b) => a * b)), shape));

static void Print<T>(T[] items) => Console.WriteLine(string.Join(" ", items));
