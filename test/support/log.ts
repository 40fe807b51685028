const write = (fields, message) => {
  if (process.env.TEST_LOG) console.log(message, fields);
};

/** Says nothing unless TEST_LOG is set. */
export const log = { debug: write, info: write, warn: write, error: write, child: () => log };
