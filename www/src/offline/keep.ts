// Keeps the whole site in the browser, so that it opens with no network.

/** Rejects where the browser has no service workers or no room, and when there is no network now. */
export async function keepSite() {
  const address = (path: string) => new URL(path, document.baseURI).href;
  const listing = address("assets.json");
  const assets = ((await (await fetch(listing)).json()) as string[]).map(address);
  const cache = await caches.open(address("./"));
  const kept = (await cache.keys()).map(({ url }) => url);
  // An asset's name changes with its contents. All of these are stored or none, so the page and its assets agree.
  const wanted = [address("./"), listing, ...assets];
  await cache.addAll(wanted.filter((url) => !assets.includes(url) || !kept.includes(url)));
  await Promise.all(kept.filter((url) => !wanted.includes(url)).map((url) => cache.delete(url)));
  await navigator.serviceWorker.register("offline.js");
}
