// ChaCha20 (RFC 8439), for photos in IndexedDB.
//
// Browsers withhold `crypto.subtle` from a page on plain HTTP, which is how a phone reaches the server.

const CONSTANTS = [0x61707865, 0x3320646e, 0x79622d32, 0x6b206574];

export const generateKey = () => [...crypto.getRandomValues(new Int32Array(8))];

function mixWords(words, a, b, d, rotation) {
  words[a] += words[b];
  const value = words[d] ^ words[a];
  words[d] = (value << rotation) | (value >>> (32 - rotation));
}

function applyQuarterRound(words, a, b, c, d) {
  mixWords(words, a, b, d, 16);
  mixWords(words, c, d, b, 12);
  mixWords(words, a, b, d, 8);
  mixWords(words, c, d, b, 7);
}

/** Encrypt or decrypt the Uint8Array `bytes` in place. The nonce is zero, so a `key` must encrypt only one message. */
export function applyKeystream(bytes, key) {
  const input = Int32Array.of(...CONSTANTS, ...key, 0, 0, 0, 0);
  const words = new Int32Array(16);
  for (let offset = 0; offset < bytes.length; offset += 64, input[12]++) {
    words.set(input);
    for (let round = 0; round < 20; round++) {
      const step = round % 2; // columns, then diagonals
      for (let a = 0; a < 4; a++) {
        applyQuarterRound(words, a, 4 + ((a + step) & 3), 8 + ((a + 2 * step) & 3), 12 + ((a + 3 * step) & 3));
      }
    }
    const byteCount = Math.min(64, bytes.length - offset);
    for (let index = 0; index < byteCount; index++) {
      bytes[offset + index] ^= (words[index >> 2] + input[index >> 2]) >>> (8 * (index & 3));
    }
  }
  return bytes;
}
