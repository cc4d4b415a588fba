// Uses @ricky0123/vad-web, from a bundle in which this package is its onnxruntime-web.
const RATE = 16000;

/** Gives the chance of speech in each frame, and the lengths of the utterances. */
export async function listen({ library, assets }, model, frames) {
  const { MicVAD } = await import(library);
  const heard = { chances: [], lengths: [] };
  const vad = await MicVAD.new({
    model,
    baseAssetPath: assets,
    startOnLoad: false,
    onFrameProcessed: ({ isSpeech }) => heard.chances.push(isSpeech),
    onSpeechEnd: ({ length }) => heard.lengths.push(length),
  });
  vad.frameProcessor.resume();
  for (const frame of frames) {
    await vad.processFrame(Float32Array.from(frame));
  }
  return heard;
}

/** Plays the samples into the microphone's place, and gives the length of the first utterance. */
export async function listenLive({ library, assets }, samples) {
  const { MicVAD } = await import(library);
  const audio = new AudioContext();
  const buffer = new AudioBuffer({ length: samples.length, sampleRate: RATE });
  buffer.copyToChannel(Float32Array.from(samples), 0);
  const speaker = new AudioBufferSourceNode(audio, { buffer });
  const { stream } = speaker.connect(audio.createMediaStreamDestination());
  const { promise, resolve } = Promise.withResolvers();
  const options = { baseAssetPath: assets, getStream: async () => stream, onSpeechEnd: resolve };
  const vad = await MicVAD.new(options);
  speaker.start();
  const { length } = await promise;
  await vad.destroy();
  return length;
}

/** Gives the start and the end of each utterance, in milliseconds. */
export async function segment({ library, assets }, samples) {
  const { NonRealTimeVAD } = await import(library);
  const vad = await NonRealTimeVAD.new({ modelURL: `${assets}silero_vad_legacy.onnx` });
  const utterances = await Array.fromAsync(vad.run(Float32Array.from(samples), RATE));
  return utterances.map(({ start, end }) => [start, end]);
}
