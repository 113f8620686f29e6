/** The iteration stops when the residual's norm is this fraction of the right-hand side's. */
const TOLERANCE = 1e-5;

export function computeDotProduct(a: ArrayLike<number>, b: ArrayLike<number>): number {
  let total = 0;
  for (let index = 0; index < a.length; index++) total += a[index]! * b[index]!;
  return total;
}

/** Solves A x = `rightHandSide` for a symmetric positive definite A, which `multiply` applies to a vector. */
export function solveConjugateGradient(
  multiply: (vector: Float64Array) => Float64Array,
  rightHandSide: Float64Array,
): Float64Array {
  const solution = new Float64Array(rightHandSide.length);
  const residual = rightHandSide.slice();
  let direction = rightHandSide.slice();
  let squaredNorm = computeDotProduct(residual, residual);
  const targetSquaredNorm = squaredNorm * TOLERANCE ** 2;
  for (let iteration = 0; iteration < solution.length && squaredNorm > targetSquaredNorm; iteration++) {
    const product = multiply(direction);
    const stepSize = squaredNorm / computeDotProduct(direction, product);
    for (let index = 0; index < solution.length; index++) {
      solution[index]! += stepSize * direction[index]!;
      residual[index]! -= stepSize * product[index]!;
    }
    const previousSquaredNorm = squaredNorm;
    squaredNorm = computeDotProduct(residual, residual);
    direction = direction.map((value, index) => residual[index]! + (squaredNorm / previousSquaredNorm) * value);
  }
  return solution;
}
