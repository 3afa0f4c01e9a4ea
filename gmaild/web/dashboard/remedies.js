// @ts-check
// The daemon words its remedies for a terminal. These have a button or a page here, and are worded by their codes.

/** @typedef {import("api").components["schemas"]} Schemas */

/** @param {Schemas["Concern"]} concern */
export function concernText({ error, error_code: code, destination }) {
  if (code !== "dead_letters") return error;
  return `${destination} has dead letters. Mend the receiver, then resend them from the destination's page.`;
}

/** @param {Schemas["CodedNote"]} note */
export function noteText({ code, facts, text }) {
  if (code === "purged_again") {
    return `${facts.address} was purged after the restored backup was made, so it has been purged and stopped again. If it should sync, press Start on its page.`;
  }
  if (code !== "stored_under_rule") return text;
  return `${facts.matches} a never_store rule, which erases nothing by itself. ${facts.differs}To erase that mail, search for \`${facts.rule}\` and choose Erase.`;
}

/** @param {Schemas["MailboxStatus"]} mailbox */
export function mailboxErrorText({ error, error_code: code, source }) {
  if (code === "account_changed") return `${error} Purge and Start are also buttons on its page.`;
  if (code === "access_lost" && source === "api") return `${error} The Connect link button makes a new link for its owner.`;
  return error;
}
