// Turn the server's errors and notes into sentences with a subject.

export const PERSON_SUBJECT = "The photo of the person";

export const quoteName = (photo) => `“${photo.name}”`;

/** The server writes "the person photo: shows ...". Replace that role with `subjects.person` or `subjects.garment`. */
export function formatMessage(message, subjects) {
  const [, role, predicate] = /^the (person|garment) photo: (.*?)\.?$/is.exec(message) ?? [];
  if (!role) return message;
  const subject = subjects[role.toLowerCase()];
  const text = predicate.replace("the person photo", PERSON_SUBJECT.toLowerCase());
  if (/^(shows|does|is|has) /.test(text)) return `${subject} ${text}.`;
  return /^(not|larger) /.test(text) ? `${subject} is ${text}.` : `${subject}: ${text}.`;
}

/** Return nothing for a lost connection, which is reported once, at the top of the page. */
export function formatError(error, photo) {
  if (!error || error.isDisconnected) return null;
  const person = photo?.kind === "person" ? `The photo ${quoteName(photo)}` : PERSON_SUBJECT;
  return formatMessage(error.message, { person, garment: photo ? quoteName(photo) : "The garment" });
}

/** `prepared` is a value of `usePhoto`. */
export function formatNotes({ notes, isShrunk, width, height, remote }) {
  const subject = remote.photo.kind === "person" ? PERSON_SUBJECT : quoteName(remote.photo);
  const sentences = notes.map((note) => formatMessage(note, { person: subject, garment: subject }));
  if (isShrunk) sentences.push(`${subject} was shrunk to ${width} × ${height} pixels to fit the server’s limits.`);
  return sentences.join(" ");
}
