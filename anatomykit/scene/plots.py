"""Line charts of table nodes."""

from anatomykit.scene.display import HIGHLIGHT
from anatomykit.scene.nodes import Node, add_node, scene_of


def add_chart(table: Node, columns: tuple[str, str], axis_titles: tuple[str, str], title: str) -> Node:
    """A chart of the table's second named column against its first."""
    scene = scene_of(table)
    series = add_node(scene, "vtkMRMLPlotSeriesNode", f"{title} curve")
    series.SetAndObserveTableNodeID(table.GetID())
    series.SetXColumnName(columns[0])
    series.SetYColumnName(columns[1])
    series.SetPlotType(series.PlotTypeScatter)
    series.SetColor(HIGHLIGHT)
    chart = add_node(scene, "vtkMRMLPlotChartNode", title)
    chart.AddAndObservePlotSeriesNodeID(series.GetID())
    chart.SetTitle(title)
    chart.SetXAxisTitle(axis_titles[0])
    chart.SetYAxisTitle(axis_titles[1])
    chart.SetLegendVisibility(False)
    return chart


def show_chart(chart: Node) -> None:
    """Change to a layout with a plot view, and put the chart in it."""
    nodes = scene_of(chart).GetNodes()
    for layout in [node for node in nodes if node.IsA("vtkMRMLLayoutNode")]:
        layout.SetViewArrangement(layout.SlicerLayoutFourUpPlotView)
    for view in [node for node in nodes if node.IsA("vtkMRMLPlotViewNode")]:
        view.SetPlotChartNodeID(chart.GetID())
