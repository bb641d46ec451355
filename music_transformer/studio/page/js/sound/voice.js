// One zone of one note, as Web Audio nodes: sample -> low-pass filter -> envelope.

const SILENT = 0.001; // of an envelope's peak
const FALL = 9.226; // nepers, or 80 dB, that a decay or a release falls in its stated time
const OPEN_CUTOFF = 13500;

const fromTimecents = (timecents) => 2 ** (timecents / 1200);
const fromCentibels = (centibels) => 10 ** (-centibels / 200);

/** The corners, [second, level], of the loudness of a key that is held so long. */
function loudness(zone, pitch, held) {
  const attack = fromTimecents(zone.attack);
  const decayStart = attack + fromTimecents(zone.hold);
  const decay = fromTimecents(zone.decay + zone.decayByKey * (60 - pitch));
  const sustain = Math.max(fromCentibels(zone.sustain), SILENT);
  const decayEnd = decayStart - (decay * Math.log(sustain)) / FALL;
  const levelAt = (second) =>
    second < attack
      ? Math.max(second / attack, SILENT)
      : Math.max(Math.exp((-FALL * Math.max(second - decayStart, 0)) / decay), sustain);
  const off = sustain === SILENT ? Math.min(held, decayEnd) : held;
  const release = Math.max(fromTimecents(zone.release), 0.01);
  const end = off + (release * Math.log(levelAt(off) / SILENT)) / FALL;
  // Between corners it changes by ratio, so the straight attack needs several.
  const seconds = [0, attack / 16, attack / 4, attack, decayStart, decayEnd];
  const corners = [...seconds.filter((second) => second < off), off];
  return [...corners.map((second) => [second, levelAt(second)]), [end, SILENT]];
}

/** The corners of the second envelope, which sweeps the filter and the pitch. */
function sweep(zone, held) {
  const attack = fromTimecents(zone.sweepAttack);
  const decayStart = attack + fromTimecents(zone.sweepHold);
  const decay = fromTimecents(zone.sweepDecay);
  const sustain = Math.max(1 - zone.sweepSustain / 1000, 0);
  const levelAt = (second) =>
    Math.min(second / attack, Math.max(1 - Math.max(second - decayStart, 0) / decay, sustain));
  const seconds = [0, attack, decayStart, decayStart + decay * (1 - sustain)];
  const corners = [...seconds.filter((second) => second < held), held];
  const end = held + fromTimecents(zone.sweepRelease);
  return [...corners.map((second) => [second, levelAt(second)]), [end, 0]];
}

/** Sets a parameter to follow some corners, from `elapsed` seconds into them. */
function follow(parameter, corners, scale, when, elapsed, isByRatio) {
  const next = corners.findIndex(([second]) => second > elapsed);
  if (next < 0) return;
  const [[from, low], [to, high]] = corners.slice(next - 1, next + 1);
  const share = (elapsed - from) / (to - from);
  const now = isByRatio ? low * (high / low) ** share : low + (high - low) * share;
  parameter.setValueAtTime(scale * now, when);
  for (const [second, level] of corners.slice(next)) {
    if (isByRatio) parameter.exponentialRampToValueAtTime(scale * level, when + second - elapsed);
    else parameter.linearRampToValueAtTime(scale * level, when + second - elapsed);
  }
}

/**
 * Plays a note from the context's time `when`, as if it had begun `note.elapsed` seconds before.
 * Gives its source, or null if it has died away by then.
 */
export function startVoice(zone, sample, note, when, output) {
  const { context } = output;
  const { pitch, velocity, held, elapsed } = note;
  const corners = loudness(zone, pitch, held);
  const end = corners.at(-1)[0];
  if (end <= elapsed) return null;

  const { buffer } = sample;
  const rootKey = zone.rootKey < 0 ? sample.rootKey : zone.rootKey;
  const cents = (pitch - rootKey) * zone.centsPerKey + zone.tune + sample.tune;
  const playbackRate = 2 ** (cents / 1200);
  const loop = zone.loopMode % 2 === 1;
  const loopStart = (sample.loopStart + zone.loopStart) / buffer.sampleRate;
  const loopEnd = (sample.loopEnd + zone.loopEnd) / buffer.sampleRate;
  let offset = elapsed * playbackRate;
  if (loop && offset > loopEnd) offset = loopStart + ((offset - loopStart) % (loopEnd - loopStart));
  const options = { buffer, playbackRate, loop, loopStart, loopEnd };
  const source = new AudioBufferSourceNode(context, options);

  const swept = sweep(zone, held);
  if (zone.sweepPitch) follow(source.detune, swept, zone.sweepPitch, when, elapsed, false);
  let last = source;
  if (zone.cutoff < OPEN_CUTOFF) {
    const frequency = 8.176 * 2 ** (zone.cutoff / 1200);
    const filter = new BiquadFilterNode(context, { frequency, Q: zone.resonance / 10 - 3 });
    filter.detune.automationRate = "k-rate"; // or its coefficients are worked out for every frame
    if (zone.sweepCutoff) follow(filter.detune, swept, zone.sweepCutoff, when, elapsed, false);
    last = source.connect(filter);
  }

  // SoundFonts are balanced for hardware that applies only 0.4 of the stated attenuation.
  const peak = (velocity / 127) ** 2 * fromCentibels(0.4 * zone.attenuation + zone.resonance / 2);
  const envelope = new GainNode(context, { gain: 0 });
  follow(envelope.gain, corners, peak, when, elapsed, true);
  last.connect(envelope).connect(output);
  source.addEventListener("ended", () => envelope.disconnect());
  source.start(when, offset);
  source.stop(when + end - elapsed);
  return source;
}
