// Render the Plotly `figure` into `element`. A later call with the same `element` updates the chart in place.
function drawFigure(element, figure) {
  const ensureChild = (tag, className) =>
    element.querySelector("." + className) ?? element.appendChild(Object.assign(document.createElement(tag), { className }));
  const { meta = {} } = figure.layout;
  ensureChild("figcaption", "title").textContent = meta.title ?? "";
  const container = ensureChild("div", "scroll-container");
  const plot = container.firstChild ?? container.appendChild(document.createElement("div"));
  const formatPixels = (length) => (length ? length + "px" : "");
  Object.assign(plot.style, { height: formatPixels(figure.layout.height), minWidth: formatPixels(meta.minWidth), maxWidth: formatPixels(meta.maxWidth) });

  // Disable drag-to-zoom on touch screens, where dragging must scroll the page.
  const layout = { ...figure.layout, uirevision: 1, ...(matchMedia("(pointer: coarse)").matches && { dragmode: false }) };
  const config = { responsive: true, displayModeBar: false, showTips: false, typesetMath: false };
  const renderTraces = (data) => Plotly.react(plot, data, layout, config);
  if (!figure.frames?.length) return renderTraces(figure.data);

  // A frame's traces are drawn after the figure's own, and its name is the caption under the slider.
  const slider = ensureChild("input", "slider"), caption = ensureChild("p", "frame-caption"), lastIndex = figure.frames.length - 1;
  const frameIndex = slider.dataset.moved ? Math.min(slider.value, lastIndex) : meta.start ?? lastIndex;
  Object.assign(slider, { type: "range", min: 0, max: lastIndex, ariaLabel: "Window", hidden: !lastIndex }).value = frameIndex;
  const renderFrame = () => {
    caption.textContent = figure.frames[slider.value].name;
    return renderTraces([...figure.data, ...figure.frames[slider.value].data]);
  };
  slider.oninput = () => { slider.dataset.moved = "yes"; renderFrame(); };
  return renderFrame();
}
