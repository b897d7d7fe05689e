// The service worker. It asks the network first, so that the page is never stale.

interface FetchEvent extends Event {
  request: Request;
  respondWith(response: Promise<Response>): void;
}

async function kept(request: Request) {
  const path = request.mode === "navigate" ? "./" : request;
  return (await caches.match(path, { ignoreVary: true })) ?? Response.error();
}

self.addEventListener("activate", () => (self as unknown as { clients: { claim(): void } }).clients.claim());
self.addEventListener("fetch", (event) => {
  const { request } = event as FetchEvent;
  (event as FetchEvent).respondWith(fetch(request).catch(() => kept(request)));
});
