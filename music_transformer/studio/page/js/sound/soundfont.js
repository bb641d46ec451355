// Reads a SoundFont 2 file: which sample a note plays, and with which settings.

// The generators that are played, by their number in the format.
const GENERATORS = {
  2: "loopStart",
  3: "loopEnd",
  7: "sweepPitch",
  8: "cutoff",
  9: "resonance",
  11: "sweepCutoff",
  17: "pan",
  26: "sweepAttack",
  27: "sweepHold",
  28: "sweepDecay",
  29: "sweepSustain",
  30: "sweepRelease",
  34: "attack",
  35: "hold",
  36: "decay",
  37: "sustain",
  38: "release",
  40: "decayByKey",
  41: "instrument",
  43: "keys",
  48: "attenuation",
  52: "tune",
  53: "sample",
  54: "loopMode",
  56: "centsPerKey",
  57: "exclusiveClass",
  58: "rootKey",
};
const INSTANT = -12000; // in timecents
const DEFAULTS = {
  ...Object.fromEntries(Object.values(GENERATORS).map((name) => [name, 0])),
  attack: INSTANT,
  hold: INSTANT,
  decay: INSTANT,
  release: INSTANT,
  sweepAttack: INSTANT,
  sweepHold: INSTANT,
  sweepDecay: INSTANT,
  sweepRelease: INSTANT,
  cutoff: 13500,
  centsPerKey: 100,
  rootKey: -1,
  keys: 127 << 8,
};
const PRESET_BYTES = 38,
  INSTRUMENT_BYTES = 22,
  SAMPLE_BYTES = 46,
  PAIR_BYTES = 4;
const DRUM_BANK = 128;

/** The chunks of a RIFF file by name, whichever list they are in. */
function readChunks(buffer) {
  const chunks = {};
  const file = new DataView(buffer);
  for (let at = 12; at + 8 <= buffer.byteLength;) {
    const name = String.fromCharCode(...new Uint8Array(buffer, at, 4));
    const size = file.getUint32(at + 4, true);
    chunks[name] = new DataView(buffer, at + 8, size);
    at += name === "LIST" ? 12 : 8 + size + (size % 2);
  }
  return chunks;
}

/** The generators of each zone of one preset or instrument, whose header points at its bags. */
function readZones(headers, at, headerBytes, bags, generators) {
  const zones = [];
  const stop = headers.getUint16(at + headerBytes, true);
  for (let bag = headers.getUint16(at, true); bag < stop; bag++) {
    const zone = {};
    const last = bags.getUint16((bag + 1) * PAIR_BYTES, true);
    for (let index = bags.getUint16(bag * PAIR_BYTES, true); index < last; index++) {
      const name = GENERATORS[generators.getUint16(index * PAIR_BYTES, true)];
      if (name) zone[name] = generators.getInt16(index * PAIR_BYTES + 2, true);
    }
    zones.push(zone);
  }
  return zones;
}

/**
 * Enough of the format for the General MIDI font that the server sends. That has no global zones,
 * velocity layers or settings in its presets.
 */
export class SoundFont {
  #chunks;
  #presets = new Map(); // zones, by bank and program
  #samples = new Map();

  constructor(buffer) {
    const { phdr, pbag, pgen, inst, ibag, igen } = (this.#chunks = readChunks(buffer));
    for (let at = 0; at + PRESET_BYTES < phdr.byteLength; at += PRESET_BYTES) {
      const zones = readZones(phdr, at + 24, PRESET_BYTES, pbag, pgen)
        .filter((layer) => "instrument" in layer)
        .map((layer) => layer.instrument * INSTRUMENT_BYTES + 20)
        .flatMap((header) => readZones(inst, header, INSTRUMENT_BYTES, ibag, igen))
        .map((zone) => ({ ...DEFAULTS, ...zone }));
      const program = phdr.getUint16(at + 20, true),
        bank = phdr.getUint16(at + 22, true);
      this.#presets.set(`${bank}/${program}`, zones);
    }
  }

  /** Those that a key sounds. A drum kit that the font lacks is played by the standard one. */
  zones(isDrum, program, pitch) {
    const bank = isDrum ? DRUM_BANK : 0;
    const all = this.#presets.get(`${bank}/${program}`) ?? this.#presets.get(`${bank}/0`);
    return all.filter(({ keys }) => (keys & 0xff) <= pitch && pitch <= keys >> 8);
  }

  /** Its sound, its loop in frames, and its tuning. */
  sample(index) {
    if (!this.#samples.has(index)) {
      const { shdr, smpl } = this.#chunks;
      const at = index * SAMPLE_BYTES;
      const [first, stop, loopStart, loopEnd, sampleRate] = [20, 24, 28, 32, 36].map((offset) =>
        shdr.getUint32(at + offset, true),
      );
      const buffer = new AudioBuffer({ length: stop - first, sampleRate });
      const frames = buffer.getChannelData(0);
      for (let frame = 0; frame < frames.length; frame++) {
        frames[frame] = smpl.getInt16(2 * (first + frame), true) / 2 ** 15;
      }
      this.#samples.set(index, {
        buffer,
        loopStart: loopStart - first,
        loopEnd: loopEnd - first,
        rootKey: shdr.getUint8(at + 40),
        tune: shdr.getInt8(at + 41),
      });
    }
    return this.#samples.get(index);
  }
}
