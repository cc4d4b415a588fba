// A program on ONNX Runtime's Java package. It prints what it finds, for test_ort_clients.py.
import ai.onnxruntime.*;
import java.nio.FloatBuffer;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;

public class Client {
    static final OrtEnvironment ENV = OrtEnvironment.getEnvironment();

    static OnnxTensor ramp(long... shape) throws OrtException {
        float[] data = new float[(int) Arrays.stream(shape).reduce(1, (a, b) -> a * b)];
        for (int index = 0; index < data.length; index++) {
            data[index] = index % 17 / 8f - 1;
        }
        return OnnxTensor.createTensor(ENV, FloatBuffer.wrap(data), shape);
    }

    static void print(Object... items) {
        System.out.println(Arrays.deepToString(items));
    }

    static void classify(OrtSession session) throws OrtException {
        print(session.getInputInfo(), session.getOutputNames());
        print(session.getMetadata().getProducerName(), session.getMetadata().getCustomMetadata());
        try (var image = ramp(2, 3, 8, 8); var results = session.run(Map.of("image", image))) {
            print(results.get(0).getValue(), results.get(1).getValue());
        }
        try (var image = ramp(1, 3, 8, 8); var pinned = ramp(1, 5)) {
            session.run(Map.of("image", image), Map.of("chances", pinned)).close();
            print("pinned", pinned.getValue());
        }
        try (var wrong = ramp(2, 3)) {
            session.run(Map.of("image", wrong));
        } catch (OrtException error) {
            print(error.getCode());
        }
    }

    static void passValues(OrtSession session) throws OrtException {
        try (var words = OnnxTensor.createTensor(ENV, new String[] {"oak", "ash", "elm"});
                var scores = ramp(2, 3);
                var results = session.run(Map.of("words", words, "scores", scores))) {
            print(results.get(0).getValue());
            print(((OnnxSequence) results.get(1)).getValue().get(1).getValue());
            var map = (OnnxMap) ((OnnxSequence) results.get(2)).getValue().get(1);
            print(new TreeMap<Object, Object>(map.getValue()));
        }
    }

    public static void main(String[] arguments) throws Exception {
        var options = new OrtSession.SessionOptions();
        options.addCPU(true);
        options.enableProfiling("profile");
        try (options; var session = ENV.createSession("net.onnx", options)) {
            classify(session);
        }
        try (var session = ENV.createSession(Files.readAllBytes(Path.of("values.onnx")))) {
            passValues(session);
        }
    }
}
