// A program on onnxruntime_go. It prints what it finds, for test_ort_clients.py.
package main

import (
	"fmt"
	"os"

	ort "github.com/yalue/onnxruntime_go"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func ramp(dims ...int64) *ort.Tensor[float32] {
	tensor := must(ort.NewEmptyTensor[float32](ort.NewShape(dims...)))
	for index := range tensor.GetData() {
		tensor.GetData()[index] = float32(index%17)/8 - 1
	}
	return tensor
}

func show[T ort.TensorData](value ort.Value) {
	fmt.Println(value.GetShape(), value.(*ort.Tensor[T]).GetData())
}

func classify() {
	inputs, outputs, err := ort.GetInputOutputInfo("net.onnx")
	check(err)
	fmt.Println(inputs, outputs, must(must(ort.GetModelMetadata("net.onnx")).GetProducerName()))
	options := must(ort.NewSessionOptions())
	check(options.EnableProfiling("profile"))
	names := []string{"chances", "label"}
	session := must(ort.NewDynamicAdvancedSession("net.onnx", []string{"image"}, names, options))
	defer session.Destroy()
	results := make([]ort.Value, 2)
	check(session.Run([]ort.Value{ramp(2, 3, 8, 8)}, results))
	show[float32](results[0])
	show[int64](results[1])

	binding, chances := must(session.CreateIoBinding()), ramp(1, 5)
	defer binding.Destroy()
	check(binding.BindInput("image", ramp(1, 3, 8, 8)))
	check(binding.BindOutput("chances", chances))
	check(session.RunWithBinding(binding))
	show[float32](chances)
	fmt.Println(session.Run([]ort.Value{ramp(2, 3)}, make([]ort.Value, 2)) != nil)
}

func passValues() {
	session := must(ort.NewDynamicAdvancedSessionWithONNXData(must(os.ReadFile("values.onnx")),
		[]string{"words", "scores"}, []string{"picked", "rows", "ranked"}, nil))
	defer session.Destroy()
	words := must(ort.NewStringTensor(ort.NewShape(3)))
	check(words.SetContents([]string{"oak", "ash", "björk"}))
	results := make([]ort.Value, 3)
	check(session.Run([]ort.Value{words, ramp(2, 3)}, results))
	fmt.Println(must(results[0].(*ort.StringTensor).GetContents()))
	show[float32](must(results[1].(*ort.Sequence).GetValues())[1])
	keys, values, err := must(results[2].(*ort.Sequence).GetValues())[1].(*ort.Map).GetKeysAndValues()
	check(err)
	show[int64](keys)
	show[float32](values)
}

func main() {
	ort.SetSharedLibraryPath(os.Args[1])
	check(ort.InitializeEnvironment())
	defer ort.DestroyEnvironment()
	classify()
	passValues()
}
