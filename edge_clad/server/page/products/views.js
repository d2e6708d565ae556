// Which results are of a product.

// Each camera's view counts by itself. A result's `task` is only what was expected, so it must be recognised too.
export function viewsOf(task, results) {
  const views = results.flatMap((result) => (result.views?.length ? result.views : [result]));
  return views.filter((view) => view.task === task && view.recognised === task);
}
