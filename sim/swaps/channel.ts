// In place of src/machines/channel.ts: what the model driver connects to is a channel already.
export const openChannel = async (channel) => channel;
