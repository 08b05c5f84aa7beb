function bypassProxy(host) {
  const theirs = [process.env.NO_PROXY, process.env.no_proxy].join(",").split(/[,\s]+/);
  const hosts = theirs.includes("*") ? "*" : [...new Set([...theirs, host])].filter(Boolean).join(",");
  process.env.NO_PROXY = hosts;
  process.env.no_proxy = hosts;
}
