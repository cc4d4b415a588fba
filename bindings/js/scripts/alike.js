// Orders a module's functions so that gzip, which looks only 32 KB back, finds more that it has seen.

const WINDOW_BYTES = 30_000;
const PIECE_BYTES = 6;
/** A piece that more functions have is in any window, and says nothing of which are alike. */
const MOST_OWNERS = 40;
/** Added to each function's pieces, so that a short one does not win by chance. */
const SHORTNESS = 20;

function piecesOf(body) {
  const pieces = new Set();
  for (let at = 0; at + PIECE_BYTES <= body.length; at++) {
    pieces.add(body.readUIntLE(at, PIECE_BYTES));
  }
  return [...pieces];
}

/** For each body, an object for each of its pieces, which all bodies with that piece share. */
function sharedPieces(bodies) {
  const known = new Map();
  return bodies.map((body, place) =>
    piecesOf(body).map((bytes) => {
      const piece = known.get(bytes) ?? { owners: [], inWindow: 0 };
      known.set(bytes, piece);
      piece.owners.push(place);
      return piece;
    }),
  );
}

/** The bodies' places. Each is the one with the largest share of its pieces in the window. */
export function alikeTogether(bodies) {
  const pieces = sharedPieces(bodies);
  const seen = bodies.map(() => 0);
  const count = (place, change) => {
    for (const piece of pieces[place].filter(({ owners }) => owners.length <= MOST_OWNERS)) {
      const before = piece.inWindow;
      piece.inWindow += change;
      if (!before || !piece.inWindow) {
        piece.owners.forEach((owner) => (seen[owner] += change));
      }
    }
  };
  const share = (place) => seen[place] / (pieces[place].length + SHORTNESS);
  const left = [...bodies.keys()];
  const order = [];
  for (let oldest = 0, bytes = 0; left.length;) {
    const best = left.reduce((most, place) => (share(place) > share(most) ? place : most));
    order.push(...left.splice(left.indexOf(best), 1));
    count(best, 1);
    bytes += bodies[best].length;
    while (bytes > WINDOW_BYTES && order[oldest] !== best) {
      count(order[oldest], -1);
      bytes -= bodies[order[oldest++]].length;
    }
  }
  return order;
}
