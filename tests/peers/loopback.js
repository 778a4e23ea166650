// Preloaded into a server that would listen on every interface. It takes a free loopback port instead,
// and prints its address.

import { Server } from "node:net";

const listen = Server.prototype.listen;

Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => {
    const { address, port } = this.address();
    console.log(`listening on ${address}:${port}`);
  });
};
