// What `tender bidders` and `tender associate` show, shared by the daemon and the command.

export interface Survey {
  items: SurveyedBidder[];
  /** Why some bidders may be missing. */
  warnings: string[];
}

export interface SurveyedBidder {
  did: string;
  /** Of its Bidder, if this daemon runs it. */
  name?: string;
  /** How it was found. An `agent` is operated, a `referral` vouched for and a `listed-relay` listed by someone you trust. */
  sources: ('configured' | 'vouch' | 'agent' | 'relay' | 'referral' | 'listed-relay')[];
  /** By its offering and heartbeat. Left out if those cannot be read. */
  online?: boolean;
  /** Why it is not online, or sells nothing that Tender can rent. */
  message?: string;
  heartbeatAt?: string;
  offering?: {
    maxCpus?: number;
    maxMem?: string;
    maxDisk?: string;
    isolation?: string[];
    flavors?: string[];
    backends?: string[];
  };
  /** Whether you trust it. */
  trusted: Trust;
  /** Whether it trusts you. */
  trusting: Trust;
}

export interface Trust {
  /** The policy by which this was judged. */
  policy: string;
  /** Left out if a lookup failed. */
  holds?: boolean;
  message?: string;
  next?: string;
}

export interface Association {
  agent: string;
  operator: string;
  /** The halves that were written or removed. */
  wrote: ('agent' | 'operator')[];
  /** Whether both halves stand. */
  holds: boolean;
  expiresAt?: string;
  warning?: string;
}
